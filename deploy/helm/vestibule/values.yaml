vcluster:
  # The vcluster's Helm release, in the namespace of this one. Required, unless discovery is enabled.
  name: ""
  # Its networking.advanced.clusterDomain, if that is not cluster.local. Empty: read from its Secret vc-config-NAME.
  clusterDomain: ""
  # The keys of its Secret NAME-certs that hold each CA, without .crt or .key.
  # Empty: server-ca and client-ca, or ca where the Secret lacks those (a vcluster created before 0.25).
  serverCA: ""
  clientCA: ""
  # The Secret whose key `config` is the proxy's own credential. Empty: vc-NAME, which exportKubeConfig changes.
  kubeconfigSecret: ""
  # Empty: this chart's Service that leads to the vcluster's pods.
  url: ""

# Gateway mode: find and serve every vcluster on the host, in place of the one above. See docs/gateway.md.
discovery:
  enabled: false
  # Serve each as NAME.NAMESPACE.DOMAIN too. Empty: only as /clusters/NAMESPACE/NAME.
  domain: ""
  # Where to look. The gateway can read every Secret in these namespaces, which must exist.
  namespaces: []
  # In place of that list: look everywhere, with the right to read every Secret of the host, kube-system's included.
  allNamespaces: false
  # A label selector for the vclusters' Services, such as tier=dev. It does not narrow the gateway's rights.
  selector: ""
  # The most vclusters to serve. Empty: 2000. The default memory in resources follows this.
  maxClusters: null
  # PEM text of the CA that GET /kubeconfig has clients trust, for a route that terminates TLS under a private CA.
  rootCA: ""
  # An IngressRouteTCP with TLS passthrough. With Traefik, no other route covers the names of every namespace.
  traefikRoute:
    enabled: false
    # A name for paths, besides those under the domain.
    host: ""
    # Empty: Traefik's default ones.
    entryPoints: [websecure]
    # The entry point's public port, for the command that the notes print.
    port: 443
    annotations: {}

# How the vcluster learns who calls. impersonate is for one that trusts no front proxy, and mounts no front-proxy key.
identity: front-proxy

image:
  # The image, without its tag. docs/install.md says how to build one.
  repository: vestibule
  # Empty: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

tls:
  # A kubernetes.io/tls Secret to serve. Empty: issue a certificate under the vcluster's server CA.
  # A gateway serves this for paths only. Without it, the chart makes a CA for them and keeps that in a Secret.
  secretName: ""
  # More names and addresses for the issued certificate. The routes' hosts and in-cluster names are always there.
  extraNames: []

# Also let in tokens of the host cluster. In front of one vcluster, only then does the pod get a host token, and the
# right to create TokenReviews.
hostFallback:
  # Empty: true for a gateway, else false.
  enabled: null
  # With both lists empty: the service accounts of the vcluster's namespace. For a gateway, {namespace} stands for that.
  # With hostAuthorization, two empty lists leave it to the host's RBAC alone.
  # The pods take a change of these two, and of oidc's, as they run.
  allowUsers: []
  allowGroups: []
  audiences: []
  prefix: "host:"

# Let people log in at an OpenID provider. See docs/oidc.md.
oidc:
  # kube-apiserver's AuthenticationConfiguration, as YAML here or with --set-file. The pods take a change as they run.
  authenticationConfig: null
  # Who may enter. A gateway needs one of the two, or hostAuthorization. The expression true means all whom the file accepts.
  # {namespace} and {name} in a group, and cluster.namespace and cluster.name in the CEL expression, are the vcluster's.
  # In front of one vcluster, both may be empty, and then the file alone decides.
  allowGroups: []
  allowExpression: ""

# For a gateway: the host's RBAC says which of those people and host users enter a vcluster, and as what. See docs/access.md.
hostAuthorization:
  enabled: false
  # Begins the names of the ClusterRoles that end in access, view, edit and admin. A second gateway needs its own.
  clusterRolePrefix: "vestibule:"

# The kinds of credential to take: all, or a list of certificate, service-account, oidc, review and host.
authenticators: all

# Serve the API versions that Kubernetes has removed, translated to their successors.
removedAPIs:
  # always serves them to every client.
  mode: never
  # Clients that are served them in either mode, each agent:PATTERN, user:PATTERN or group:PATTERN.
  clients: []
  # Accept PodSecurityPolicies from those clients and discard them, so that old charts install. None is enforced.
  discardPodSecurityPolicies: false

# Serve clients as a Kubernetes release did, which implies the removed versions. It is a release in quotes, such as "1.20",
# or a list of them, each for all clients or for a rule, as in "agent:okhttp/*=1.17".
emulatedVersion: []

# CIDRs of the ingress pods or load balancers that may name the client, by X-Forwarded-For or by the PROXY protocol.
trustedProxies: []

log:
  level: info
  format: json
  access: false
  # Write audit events to standard output. See docs/access.md.
  audit: false

# Any other setting, as a VESTIBULE_* variable, so that `vestibule doctor` in the pod sees it too.
# For example VESTIBULE_SELF_LINK: always. These win over the chart's own.
env: {}
# ConfigMaps and Secrets with more variables, as in a container's envFrom. env and the chart's own win over these.
envFrom: []

# More volumes for the pod, and their mounts in the proxy's container, for a file that a variable names.
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  # false uses an account that exists. The chart binds the proxy's rights on the host to it in either case.
  create: true
  # Empty: the name of the Deployment, or without create, default.
  name: ""
  annotations: {}
  # Whether the pod gets the account's token. Empty: only if the proxy calls the host, as a gateway or for hostFallback.
  automount: null

listen:
  # Empty is every IPv4 address. Write "[::]" where Services use IPv6.
  address: ""
  # vcluster's Services expect 8443.
  port: 8443
  adminPort: 9090

service:
  type: ClusterIP
  port: 443
  annotations: {}
  # For a LoadBalancer: the CIDRs of the clients that it lets in. Empty: everyone.
  loadBalancerSourceRanges: []
  # For a LoadBalancer: the controller that provides it. Kubernetes allows no later change.
  loadBalancerClass: ""
  # For a LoadBalancer or a NodePort. Local keeps the sender's address, and Cluster, the default, may put a node's in its place.
  externalTrafficPolicy: ""

ingress:
  enabled: false
  # For a gateway, the name for paths. Passthrough adds the names under discovery.domain, and then this is optional.
  host: ""
  className: ""
  # passthrough keeps client certificates working. terminate drops them, so only tokens get in.
  mode: passthrough
  # For terminate: the certificate that the ingress serves. Empty: the controller's default one.
  secretName: ""
  # For terminate: the CA, as PEM, that the ingress verifies the proxy with. Empty: the chart copies it from its Secret.
  caBundle: ""
  # These win over the chart's own, which are ingress-nginx's (Traefik reads them too) and the HAProxy controller's.
  annotations: {}

# A route of the Gateway API. For vestibule as a gateway, see discovery.
gateway:
  enabled: false
  # As ingress.host.
  host: ""
  # passthrough is a TLSRoute, for a listener with tls.mode Passthrough.
  # terminate is an HTTPRoute and a BackendTLSPolicy, for an HTTPS listener. Only tokens get in.
  mode: passthrough
  # For terminate: what the controller verifies the proxy with. With neither, the chart copies the CA from its Secret.
  backendCA:
    # A ConfigMap with the key ca.crt.
    configMapName: ""
    # The controller's public CAs, for a certificate of a public issuer in tls.secretName.
    system: false
  # The listener's port, for the command that the notes print.
  port: 443
  parentRefs: []
  annotations: {}

replicas: 2

# Empty: 5 more than VESTIBULE_SHUTDOWN_DELAY_DURATION and VESTIBULE_SHUTDOWN_TIMEOUT together. A number must exceed their sum.
terminationGracePeriodSeconds: null

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  # Limit who reaches the proxy, and what it reaches. A gateway has the first half in any case.
  enabled: false
  # Peers that may reach the API. Empty: everyone. The one vcluster and its pods always may.
  # vcluster's own network policy opens port 8443 to everyone, so beside it apiFrom needs another listen.port.
  apiFrom: []
  # Peers that may reach the admin port, such as Prometheus. Empty: none.
  metricsFrom: []
  # Peers that the proxy may ask for DNS, on ports 53 and 5353. Empty: everyone, which includes a node-local cache.
  dnsTo: []
  # Egress rules besides DNS, the vclusters and, with the host fallback, discovery or OpenID Connect, ports 443 and 6443.
  extraEgress: []

serviceMonitor:
  # For a gateway, or with networkPolicy.enabled, also name Prometheus in networkPolicy.metricsFrom.
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  # The alerts of files/alerts.yaml, for this release's pods alone. Needs serviceMonitor.enabled.
  enabled: false
  # For the PrometheusRule, so that Prometheus finds it.
  labels: {}
  # For each alert, so that Alertmanager can route it.
  additionalRuleLabels: {}

resources:
  requests:
    cpu: 100m
    # Empty: 64Mi, and for a gateway 128Mi more for each 1000 of discovery.maxClusters, which makes 320Mi.
    memory: ""
  limits:
    # Empty: 512Mi, and for a gateway 256Mi more for each 1000 of discovery.maxClusters, which makes 1Gi. null: no limit.
    # The proxy's memory budget is three quarters of this, unless env has VESTIBULE_MEMORY_BUDGET.
    memory: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# Labels for every object and pod. No selector has them, so an upgrade can change them.
commonLabels: {}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: prefer one replica for each node.
topologySpreadConstraints: []
