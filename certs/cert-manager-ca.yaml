# A CA of the proxy's own, and a serving pair under it. Apply it in the release's namespace, and install the chart
# with --set tls.secretName=vestibule-tls.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: vestibule-bootstrap
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: vestibule-ca
spec:
  secretName: vestibule-ca
  isCA: true
  commonName: vestibule CA
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    # A renewal with the same key leaves the CA in users' kubeconfigs valid.
    rotationPolicy: Never
  issuerRef:
    name: vestibule-bootstrap
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: vestibule-ca
spec:
  ca:
    secretName: vestibule-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: vestibule
spec:
  secretName: vestibule-tls
  dnsNames:
    # The name that clients dial. For a gateway, that is the name for its paths.
    - api.example.com
    - localhost
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    name: vestibule-ca
