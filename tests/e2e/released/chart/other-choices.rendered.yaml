# What the first release's chart made of these values, without the fields that name a version.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports:
    - {port: 9443}
    from:
    - ipBlock: {cidr: 10.0.0.0/8}
    - podSelector:
        matchLabels: {vcluster.loft.sh/managed-by: team-a}
    - podSelector:
        matchLabels: {app: vcluster, release: team-a}
  - ports:
    - {port: 9091}
    from:
    - namespaceSelector:
        matchLabels: {team: monitoring}
  egress:
  - to:
    - podSelector:
        matchLabels: {app: vcluster, release: team-a}
    ports:
    - {port: 8443}
  - ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
  - ports:
    - {port: 80}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: vestibule-metrics
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm,
    app.kubernetes.io/component: metrics}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
  ports:
  - {name: admin, port: 9091, targetPort: admin}
---
apiVersion: v1
kind: Service
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
  annotations: {example.test/service: a}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
  ports:
  - {name: https, port: 6443, targetPort: https, appProtocol: https}
---
apiVersion: v1
kind: Service
metadata:
  name: vestibule-upstream
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  selector: {app: vcluster, release: team-a}
  ports:
  - {name: https, port: 443, targetPort: 8443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: vestibule, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: vestibule,
        release: team-a, team: a}
      annotations: {example.test/pod: d}
    spec:
      serviceAccountName: vestibule
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        fsGroup: 1002
        runAsGroup: 1001
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: vestibule
        image: registry.example.test/vestibule@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
        imagePullPolicy: Always
        args: [serve]
        env:
        - {name: VESTIBULE_ACCESS_LOG, value: 'true'}
        - {name: VESTIBULE_ADMIN_LISTEN, value: '[::]:9091'}
        - {name: VESTIBULE_CLIENT_CA_FILE, value: /var/run/vestibule/vcluster/client-ca.crt}
        - {name: VESTIBULE_CLUSTER_DOMAIN, value: k8s.team-a}
        - {name: VESTIBULE_KUBECONFIG, value: /var/run/vestibule/vcluster/kubeconfig}
        - {name: VESTIBULE_LISTEN, value: '[::]:9443'}
        - {name: VESTIBULE_LOG_FORMAT, value: text}
        - {name: VESTIBULE_LOG_LEVEL, value: debug}
        - {name: VESTIBULE_MAX_STREAMS, value: '1000000'}
        - {name: VESTIBULE_SELF_LINK, value: always}
        - {name: VESTIBULE_TLS_CERT_FILE, value: /var/run/vestibule/serving/tls.crt}
        - {name: VESTIBULE_TLS_PRIVATE_KEY_FILE, value: /var/run/vestibule/serving/tls.key}
        - {name: VESTIBULE_TRUSTED_PROXIES, value: '10.0.0.0/8,fd00::/8'}
        - {name: VESTIBULE_UPSTREAM_SERVER_NAME, value: localhost}
        - {name: VESTIBULE_UPSTREAM_URL, value: 'https://team-a.tenants.svc:443'}
        ports:
        - {name: https, containerPort: 9443}
        - {name: admin, containerPort: 9091}
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: admin}
          timeoutSeconds: 5
        resources:
          limits: {memory: 1Gi}
          requests: {cpu: 200m, memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: vcluster, mountPath: /var/run/vestibule/vcluster, readOnly: true}
        - {name: serving, mountPath: /var/run/vestibule/serving, readOnly: true}
      volumes:
      - name: vcluster
        projected:
          defaultMode: 288
          sources:
          - secret:
              name: proxy-credential
              items:
              - {key: config, path: kubeconfig}
          - secret:
              name: team-a-certs
              items:
              - {key: old-client-ca.crt, path: client-ca.crt}
      - name: serving
        secret: {secretName: serving, defaultMode: 288}
      topologySpreadConstraints:
      - {maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: zone
                operator: In
                values: [a]
      imagePullSecrets:
      - {name: registry}
      nodeSelector: {pool: control}
      priorityClassName: high
      tolerations:
      - {key: dedicated, operator: Exists}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
  annotations: {example.test/ingress: b, haproxy.org/ssl-passthrough: 'true', haproxy.org/timeout-server: 24h, nginx.ingress.kubernetes.io/backend-protocol: HTTPS,
    nginx.ingress.kubernetes.io/ssl-passthrough: 'true'}
spec:
  ingressClassName: nginx
  rules:
  - host: ingress.example.test
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service:
            name: vestibule
            port: {name: https}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/instance: vestibule, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: vestibule,
    release: prometheus}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/component: metrics}
  endpoints:
  - {port: admin, interval: 15s}
---
apiVersion: gateway.networking.k8s.io/v1alpha2
kind: TLSRoute
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
  annotations: {example.test/route: c}
spec:
  parentRefs:
  - {name: edge, namespace: gateways, sectionName: tls}
  hostnames: [gateway.example.test]
  rules:
  - backendRefs:
    - {name: vestibule, port: 6443}
