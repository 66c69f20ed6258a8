{{- if .Values.serviceMonitor.enabled }}
# A Service of its own, so that a load balancer never publishes the metrics and unready pods are scraped too.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "vestibule.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "vestibule.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: {{ .Values.listen.adminPort }}
      targetPort: admin
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "vestibule.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* These win, because kube-prometheus-stack finds monitors by its own `release`. */}}
    {{- mergeOverwrite (include "vestibule.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "vestibule.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: admin
      interval: {{ .Values.serviceMonitor.interval | quote }}
{{- end }}
