# What the first release's chart made of these values, without the fields that name a version.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  maxUnavailable: 1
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
apiVersion: v1
kind: Service
metadata:
  name: vestibule
  namespace: tenants
  labels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a, app.kubernetes.io/managed-by: Helm}
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
  ports:
  - {name: https, port: 443, targetPort: https, appProtocol: https}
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
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: vestibule, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/name: vestibule,
        release: team-a}
    spec:
      serviceAccountName: vestibule
      automountServiceAccountToken: false
      enableServiceLinks: true
      terminationGracePeriodSeconds: 30
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: vestibule
        imagePullPolicy: IfNotPresent
        args: [serve]
        env:
        - {name: VESTIBULE_ADMIN_LISTEN, value: ':9090'}
        - {name: VESTIBULE_CLIENT_CA_FILE, value: /var/run/vestibule/vcluster/client-ca.crt}
        - {name: VESTIBULE_CLUSTER_DOMAIN, value: cluster.local}
        - {name: VESTIBULE_KUBECONFIG, value: /var/run/vestibule/vcluster/kubeconfig}
        - {name: VESTIBULE_LISTEN, value: ':8443'}
        - {name: VESTIBULE_LOG_FORMAT, value: json}
        - {name: VESTIBULE_LOG_LEVEL, value: info}
        - {name: VESTIBULE_PROXY_CLIENT_CERT_FILE, value: /var/run/vestibule/vcluster/front-proxy-client.crt}
        - {name: VESTIBULE_PROXY_CLIENT_KEY_FILE, value: /var/run/vestibule/vcluster/front-proxy-client.key}
        - {name: VESTIBULE_TLS_CA_CERT_FILE, value: /var/run/vestibule/vcluster/server-ca.crt}
        - {name: VESTIBULE_TLS_CA_KEY_FILE, value: /var/run/vestibule/vcluster/server-ca.key}
        - {name: VESTIBULE_TLS_SAN, value: 'vestibule,vestibule.tenants,vestibule.tenants.svc,team-a,team-a.tenants,team-a.tenants.svc,kubernetes,kubernetes.default,kubernetes.default.svc,kubernetes.default.svc.cluster.local,*.nodes.vcluster.com,*.team-a.tenants.nodes.vcluster.com,$(TEAM_A_SERVICE_HOST)'}
        - {name: VESTIBULE_UPSTREAM_SERVER_NAME, value: localhost}
        - {name: VESTIBULE_UPSTREAM_URL, value: 'https://vestibule-upstream.tenants.svc'}
        ports:
        - {name: https, containerPort: 8443}
        - {name: admin, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: admin}
          timeoutSeconds: 5
        resources:
          limits: {memory: 512Mi}
          requests: {cpu: 100m, memory: 64Mi}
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
              name: vc-team-a
              items:
              - {key: config, path: kubeconfig}
          - secret:
              name: team-a-certs
              items:
              - {key: front-proxy-client.crt, path: front-proxy-client.crt}
              - {key: front-proxy-client.key, path: front-proxy-client.key}
              - {key: client-ca.crt, path: client-ca.crt}
              - {key: server-ca.crt, path: server-ca.crt}
              - {key: server-ca.key, path: server-ca.key}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: vestibule, app.kubernetes.io/instance: vestibule, release: team-a}
