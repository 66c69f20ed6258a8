apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "vestibule.metadata" . | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.hostFallback.enabled }}
{{- $name := printf "%s:%s" .Release.Namespace (include "vestibule.name" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "vestibule:%s" $name | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "vestibule:%s" $name | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ printf "vestibule:%s" $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "vestibule.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
