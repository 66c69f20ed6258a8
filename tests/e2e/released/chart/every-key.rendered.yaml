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
    - {port: 443}
    - {port: 6443}
  - ports:
    - {port: 80}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  maxUnavailable: 50%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vestibule:tenants:vestibule
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
rules:
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vestibule:tenants:vestibule
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'vestibule:tenants:vestibule'}
subjects:
- {kind: ServiceAccount, name: vestibule, namespace: tenants}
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
      automountServiceAccountToken: true
      enableServiceLinks: true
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
        - {name: VESTIBULE_HOST_ALLOW_GROUPS, value: operators}
        - {name: VESTIBULE_HOST_ALLOW_USERS, value: 'alice,bob'}
        - {name: VESTIBULE_HOST_AUDIENCES, value: team-a}
        - {name: VESTIBULE_HOST_IN_CLUSTER, value: 'true'}
        - {name: VESTIBULE_HOST_PREFIX, value: 'outer:'}
        - {name: VESTIBULE_KUBECONFIG, value: /var/run/vestibule/vcluster/kubeconfig}
        - {name: VESTIBULE_LISTEN, value: '[::]:9443'}
        - {name: VESTIBULE_LOG_FORMAT, value: text}
        - {name: VESTIBULE_LOG_LEVEL, value: debug}
        - {name: VESTIBULE_MAX_STREAMS, value: '1000000'}
        - {name: VESTIBULE_PROXY_CLIENT_CERT_FILE, value: /var/run/vestibule/vcluster/front-proxy-client.crt}
        - {name: VESTIBULE_PROXY_CLIENT_KEY_FILE, value: /var/run/vestibule/vcluster/front-proxy-client.key}
        - {name: VESTIBULE_SELF_LINK, value: always}
        - {name: VESTIBULE_TLS_CA_CERT_FILE, value: /var/run/vestibule/vcluster/server-ca.crt}
        - {name: VESTIBULE_TLS_CA_KEY_FILE, value: /var/run/vestibule/vcluster/server-ca.key}
        - {name: VESTIBULE_TLS_SAN, value: 'vestibule,vestibule.tenants,vestibule.tenants.svc,team-a,team-a.tenants,team-a.tenants.svc,kubernetes,kubernetes.default,kubernetes.default.svc,kubernetes.default.svc.k8s.team-a,*.nodes.vcluster.com,*.team-a.tenants.nodes.vcluster.com,$(TEAM_A_SERVICE_HOST),ingress.example.test,gateway.example.test,extra.example.test,192.0.2.7'}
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
              - {key: front-proxy-client.crt, path: front-proxy-client.crt}
              - {key: front-proxy-client.key, path: front-proxy-client.key}
              - {key: old-client-ca.crt, path: client-ca.crt}
              - {key: old-server-ca.crt, path: server-ca.crt}
              - {key: old-server-ca.key, path: server-ca.key}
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
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: vestibule}
  minReplicas: 3
  maxReplicas: 9
  metrics:
  - type: Resource
    resource:
      name: cpu
      target: {type: Utilization, averageUtilization: 60}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
  annotations: {example.test/ingress: b, haproxy.org/server-ssl: 'true', haproxy.org/timeout-server: 24h, nginx.ingress.kubernetes.io/backend-protocol: HTTPS,
    nginx.ingress.kubernetes.io/proxy-body-size: '0', nginx.ingress.kubernetes.io/proxy-buffering: 'off', nginx.ingress.kubernetes.io/proxy-read-timeout: '86400',
    nginx.ingress.kubernetes.io/proxy-request-buffering: 'off', nginx.ingress.kubernetes.io/proxy-send-timeout: '86400'}
spec:
  ingressClassName: nginx
  tls:
  - hosts: [ingress.example.test]
    secretName: ingress-tls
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
