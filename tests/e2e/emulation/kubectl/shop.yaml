apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "web:1"}]}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: web, labels: {app: web}}
spec:
  rules: [{host: shop.example, http: {paths: [{path: /, backend: {serviceName: blue, servicePort: 80}}]}}]
---
apiVersion: batch/v1beta1
kind: CronJob
metadata: {name: report, labels: {app: web}}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "report:1"}]}}}}
---
apiVersion: rbac.authorization.k8s.io/v1beta1
kind: Role
metadata: {name: web, labels: {app: web}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata: {name: memory, labels: {app: web}}
spec:
  maxReplicas: 3
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  metrics: [{type: Resource, resource: {name: memory, targetAverageUtilization: 60}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web, labels: {app: web}}
spec: {podSelector: {matchLabels: {app: web}}}
