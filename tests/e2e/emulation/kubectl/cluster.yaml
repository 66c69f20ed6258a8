# What a kubelet and the controllers would have made.
apiVersion: v1
kind: Node
metadata: {name: worker}
---
apiVersion: v1
kind: Pod
metadata: {name: tenant}
spec: {nodeName: worker, terminationGracePeriodSeconds: 0, containers: [{name: main, image: "tenant:1"}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web-1, labels: {app: web}, annotations: {deployment.kubernetes.io/revision: "1"}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "web:1"}]}
---
apiVersion: certificates.k8s.io/v1beta1
kind: CertificateSigningRequest
metadata: {name: worker}
spec:
  usages: [digital signature, key encipherment, client auth]
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIdk1JR1dBZ0VBTURReEZUQVRCZ05WQkFvTURITjVjM1JsYlRwdWIyUmxjekViTUJrR0ExVUVBd3dTYzNsegpkR1Z0T201dlpHVTZkMjl5YTJWeU1Ga3dFd1lIS29aSXpqMENBUVlJS29aSXpqMERBUWNEUWdBRVZnSEJkejMxCnh5OUxNdngxRkF3WFNDNlVocEpNRVpzUVF4M1hBUlFtYmZKZWR3VkJmN1VQRmloaUxtek9ybVhWMXc2U2FxMkcKMGN0czNmWnh2a0E4TXFBQU1Bb0dDQ3FHU000OUJBTUNBMGdBTUVVQ0lRQ1JDL1VsWTFSeUd5anRBaWhicVpEWAp6eFRIa0xlLzBzUGVmVTkxOFlEYnZ3SWdIQzVNVDhVaU1UUFltVnNEMSsvNkwrSEMxL1VTdHVaWTJvbkZaN29CClNpST0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
