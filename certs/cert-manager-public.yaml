# A publicly trusted pair, from a ClusterIssuer that you already have. Apply it in the release's namespace. Then give
# it to a terminating ingress with --set ingress.secretName=vestibule-public, or to the proxy as tls.secretName.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: vestibule-public
spec:
  secretName: vestibule-public
  dnsNames:
    # The name that clients dial. For a gateway, that is the name for its paths.
    - api.example.com
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    kind: ClusterIssuer
    name: letsencrypt
