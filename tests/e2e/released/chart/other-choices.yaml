# On top of every-key.yaml: the choices that its own exclude.
identity: impersonate
tls:
  secretName: serving
  extraNames: []
hostFallback:
  enabled: false
ingress:
  mode: passthrough
  secretName: ""
autoscaling:
  enabled: false
podDisruptionBudget:
  enabled: false
