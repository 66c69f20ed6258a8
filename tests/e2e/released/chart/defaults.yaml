# The first release's values.yaml, without its comments, as users copied it.
vcluster:
  name: team-a
  clusterDomain: ""
  serverCA: ""
  clientCA: ""
  kubeconfigSecret: ""
  url: ""
identity: front-proxy
image:
  repository: vestibule
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
tls:
  secretName: ""
  extraNames: []
hostFallback:
  enabled: false
  allowUsers: []
  allowGroups: []
  audiences: []
  prefix: "host:"
trustedProxies: []
log:
  level: info
  format: json
  access: false
env: {}
listen:
  address: ""
  port: 8443
  adminPort: 9090
service:
  type: ClusterIP
  port: 443
  annotations: {}
ingress:
  enabled: false
  host: ""
  className: ""
  mode: passthrough
  secretName: ""
  annotations: {}
gateway:
  enabled: false
  host: ""
  port: 443
  parentRefs: []
  annotations: {}
replicas: 2
terminationGracePeriodSeconds: 30
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
networkPolicy:
  enabled: false
  apiFrom: []
  metricsFrom: []
  extraEgress: []
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
resources:
  requests:
    cpu: 100m
    memory: 64Mi
  limits:
    memory: 512Mi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
