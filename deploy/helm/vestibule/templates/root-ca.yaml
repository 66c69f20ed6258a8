{{- with .Values.discovery.rootCA }}
{{- if or (not (contains "BEGIN CERTIFICATE" .)) (contains "PRIVATE KEY" .) }}
{{- fail "discovery.rootCA is not PEM text of certificates alone. Fix: add --set-file discovery.rootCA=ca.crt" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "vestibule.name" $ }}-root-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
data:
  ca.crt: {{ toJson . }}
{{- end }}
