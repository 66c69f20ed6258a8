# Every key of the first release's values.yaml, away from its default where that release allowed it.
vcluster:
  name: team-a
  clusterDomain: k8s.team-a
  serverCA: old-server-ca
  clientCA: old-client-ca
  kubeconfigSecret: proxy-credential
  url: https://team-a.tenants.svc:443
identity: front-proxy
image:
  repository: registry.example.test/vestibule
  tag: "0.1.0"
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
  pullSecrets: [{name: registry}]
tls:
  secretName: ""
  extraNames: [extra.example.test, 192.0.2.7]
hostFallback:
  enabled: true
  allowUsers: [alice, bob]
  allowGroups: [operators]
  audiences: [team-a]
  prefix: "outer:"
trustedProxies: [10.0.0.0/8, "fd00::/8"]
log:
  level: debug
  format: text
  access: true
env:
  VESTIBULE_SELF_LINK: always
  VESTIBULE_MAX_STREAMS: 1000000
listen:
  address: "[::]"
  port: 9443
  adminPort: 9091
service:
  type: LoadBalancer
  port: 6443
  annotations: {example.test/service: a}
ingress:
  enabled: true
  host: ingress.example.test
  className: nginx
  mode: terminate
  secretName: ingress-tls
  annotations: {example.test/ingress: b}
gateway:
  enabled: true
  host: gateway.example.test
  port: 8443
  parentRefs: [{name: edge, namespace: gateways, sectionName: tls}]
  annotations: {example.test/route: c}
replicas: 3
terminationGracePeriodSeconds: 90
autoscaling:
  enabled: true
  minReplicas: 3
  maxReplicas: 9
  targetCPUUtilizationPercentage: 60
podDisruptionBudget:
  enabled: true
  maxUnavailable: 50%
networkPolicy:
  enabled: true
  apiFrom: [{ipBlock: {cidr: 10.0.0.0/8}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {team: monitoring}}}]
  extraEgress: [{ports: [{port: 80}]}]
serviceMonitor:
  enabled: true
  interval: 15s
  labels: {release: prometheus}
resources:
  requests:
    cpu: 200m
    memory: 128Mi
  limits:
    memory: 1Gi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1001
  fsGroup: 1002
  seccompProfile:
    type: RuntimeDefault
podAnnotations: {example.test/pod: d}
podLabels: {team: a}
priorityClassName: high
nodeSelector: {pool: control}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
topologySpreadConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
