# The dynamic configuration that traefik.yaml loads.

# Passthrough: client certificates work. List Traefik's address in --trusted-proxies, or the proxy refuses its PROXY header.
tcp:
  routers:
    vestibule:
      entryPoints: [passthrough]
      rule: HostSNI(`*`)
      tls: {passthrough: true}
      service: vestibule
  services:
    vestibule:
      loadBalancer:
        serversTransport: vestibule
        servers:
          - address: 127.0.0.1:8443
  serversTransports:
    vestibule:
      proxyProtocol: {version: 2}

# Termination: only tokens work. List Traefik's address in --trusted-proxies.
http:
  routers:
    vestibule:
      entryPoints: [terminate]
      rule: PathPrefix(`/`)
      tls: {}
      service: vestibule
  services:
    vestibule:
      loadBalancer:
        serversTransport: vestibule
        servers:
          - url: https://127.0.0.1:8443
  serversTransports:
    vestibule:
      serverName: localhost
      rootCAs: [/etc/ingress/vestibule-ca.crt]

tls:
  stores:
    default:
      defaultCertificate:
        certFile: /etc/ingress/tls.crt
        keyFile: /etc/ingress/tls.key
