apiVersion: batch/v1
kind: CronJob
metadata: {name: current}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "report:1"}]}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: current}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
