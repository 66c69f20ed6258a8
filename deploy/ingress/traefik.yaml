# Traefik 3.7 in front of vestibule on 127.0.0.1:8443, in both ways. Keep the one you need. See docs/connecting.md.
# This is the static configuration. The routes are in traefik-routes.yaml.
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  passthrough:
    address: ":6443"
  terminate:
    address: ":443"
    transport:
      respondingTimeouts:
        # The default of 60s would cut a slow upload.
        readTimeout: 0s

providers:
  file:
    filename: /etc/ingress/traefik-routes.yaml
