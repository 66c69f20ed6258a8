{{/* What a gateway may do where it looks for vclusters. RBAC can't narrow Secrets by label, or to their metadata. */}}
{{- define "vestibule.discoveryRules" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- /* These tell a paused or sleeping vcluster from an unreachable one. */}}
- apiGroups: [apps]
  resources: [statefulsets, deployments]
  verbs: [get]
{{- if include "vestibule.hostAuthorization" . }}
{{- /* These say about which vclusters a person's list has to ask. */}}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [list, watch]
{{- end }}
{{- end -}}

{{- $name := printf "vestibule:%s:%s" .Release.Namespace (include "vestibule.name" .) -}}
{{- if include "vestibule.callsHost" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if include "vestibule.hostAuthorization" . }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.discovery.allNamespaces }}
  {{- include "vestibule.discoveryRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "vestibule.serviceAccountName" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- range .Values.discovery.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ . | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
rules:
  {{- include "vestibule.discoveryRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ . | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "vestibule.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
