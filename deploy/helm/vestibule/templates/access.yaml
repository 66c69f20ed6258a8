{{- if include "vestibule.hostAuthorization" . }}
{{- /* Each role has the lower verbs too, since RBAC lets only those who hold a role's verbs bind it. */}}
{{- $verbs := list }}
{{- range list "access" "view" "edit" "admin" }}
{{- $verbs = append $verbs . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print ($.Values.hostAuthorization.clusterRolePrefix | default "vestibule:") . | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
rules:
  - apiGroups: [vestibule]
    resources: [clusters]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
