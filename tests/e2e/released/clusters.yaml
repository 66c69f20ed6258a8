# Every key that the first release knew. Files count from this one's folder.
apiVersion: vestibule/v1
clusters:
  - name: blue
    serverNames: [blue.test]
    tlsCertFile: certs/tls.crt
    tlsPrivateKeyFile: certs/tls.key
    kubeconfig: elsewhere.kubeconfig
    context: vestibule
    upstreamUrl: $UPSTREAM
    upstreamServerName: localhost
    rewriteHost: true
    upstreamPingTimeout: 1m30s
    identity: front-proxy
    proxyClientCertFile: front-proxy-client.crt
    proxyClientKeyFile: front-proxy-client.key
    clientCaFile: client-ca.crt
    serviceAccountKeyFile: [sa.pub]
    serviceAccountIssuer: [https://kubernetes.default.svc.cluster.local]
    apiAudiences: [https://kubernetes.default.svc.cluster.local, blue]
    clusterDomain: [k8s.blue]
    anonymousAuth: false
    reviewCacheTtl: 5s
    reviewTimeout: 60s
    tokenCacheSize: 1000
    maxReviewsInFlight: 32
    maxReviewRate: 50
    maxClientFailures: 60
    maxUnidentifiedRequests: 128
    hostKubeconfig: host.kubeconfig
    hostInCluster: false
    hostAudiences: [blue-on-host]
    hostAllowUsers: ["system:serviceaccount:$HOST_NAMESPACE:guest"]
    hostAllowGroups: [operators]
    hostPrefix: "outer:"
    selfLink: always
    selfLinkNever: ["agent:new-*"]
    repairPodPriority: true

  # A list of one needs no brackets.
  - name: green
    serverNames: green.test
    pathPrefix: /clusters/green/
    tlsCaCertFile: certs/ca.crt
    tlsCaKeyFile: certs/ca.key
    tlsSan: alias.green.test
    kubeconfig: upstream.kubeconfig
    identity: impersonate
    clusterDomain: k8s.green
    anonymousAuth: true
    selfLink: never
    selfLinkAlways: "agent:old-*"

  - name: plain
    pathPrefix: /plain
    kubeconfig: upstream.kubeconfig
    identity: passthrough
    selfLink: auto
