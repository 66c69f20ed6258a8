# A publicly trusted pair, from a ClusterIssuer that you already have. Apply it in the vcluster's namespace. Then give
# it to a terminating ingress with --set ingress.secretName=vestibule-public, or to the proxy as tls.secretName.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: vestibule-public
spec:
  secretName: vestibule-public
  dnsNames:
    - api.example.com
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    kind: ClusterIssuer
    name: letsencrypt
