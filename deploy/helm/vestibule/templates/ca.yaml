{{- /* A gateway's CA for paths. It is in a Secret so that all replicas share it, and an upgrade keeps it. */ -}}
{{- if and (include "vestibule.discovers" .) (not .Values.tls.secretName) }}
{{- $name := printf "%s-ca" (include "vestibule.name" .) }}
{{- $data := include "vestibule.secretData" (dict "root" . "name" $name) | fromJson }}
{{- if not (and (get $data "ca.crt") (get $data "ca.key")) }}
{{- $ca := genCA "vestibule gateway" 3650 }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "ca.key" (b64enc $ca.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
data:
  {{- pick $data "ca.crt" "ca.key" | toYaml | nindent 2 }}
---
# The certificate alone, for clients and for a BackendTLSPolicy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
data:
  ca.crt: {{ get $data "ca.crt" | b64dec | quote }}
{{- end }}
