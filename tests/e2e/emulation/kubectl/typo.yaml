apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: typo}
spec: {backend: {serviceName: web, servicePort: 80}, tsl: []}
