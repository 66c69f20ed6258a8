{{- /* The allow lists are in a file and not in the pod's variables, so that a change of them replaces no pod. */ -}}

{{/* The lists that the values give, as a map of the variables that they stand for. */}}
{{- define "vestibule.allowLists" -}}
{{- $lists := dict -}}
{{- with .Values.oidc -}}
{{- with .allowGroups -}}
{{- $_ := set $lists "VESTIBULE_OIDC_ALLOW_GROUPS" (join "," .) -}}
{{- end -}}
{{- with .allowExpression -}}
{{- $_ := set $lists "VESTIBULE_OIDC_ALLOW_EXPRESSION" (toString .) -}}
{{- end -}}
{{- end -}}
{{- with and (include "vestibule.hostFallback" .) .Values.hostFallback -}}
{{- with .allowUsers -}}
{{- $_ := set $lists "VESTIBULE_HOST_ALLOW_USERS" (join "," .) -}}
{{- end -}}
{{- /* A gateway has a default of its own. */ -}}
{{- if or .allowGroups (not (or .allowUsers $.Values.discovery.enabled)) -}}
{{- $groups := join "," .allowGroups | default (printf "system:serviceaccounts:%s" $.Release.Namespace) -}}
{{- $_ := set $lists "VESTIBULE_HOST_ALLOW_GROUPS" $groups -}}
{{- end -}}
{{- end -}}
{{- toJson $lists -}}
{{- end -}}

{{/*
The file's name, or nothing if no person can get in. The name says which lists the file has, and whether the host must
agree with them. So a pod that is being replaced never reads lists which are safe only with its successor's settings.
*/}}
{{- define "vestibule.allowListsFile" -}}
{{- $oidc := and (include "vestibule.authenticationConfig" .) "oidc" -}}
{{- $host := and (include "vestibule.hostFallback" .) "host" -}}
{{- $suffix := include "vestibule.hostAuthorization" . | empty | ternary "" "-rbac" -}}
{{- with list $oidc $host | compact }}{{ join "-" . }}{{ $suffix }}.yaml{{ end -}}
{{- end -}}

{{- with include "vestibule.allowListsFile" . }}
{{- $file := dict }}
{{- range $variable, $value := include "vestibule.allowLists" $ | fromJson }}
{{- if not (hasKey ($.Values.env | default dict) $variable) }}
{{- $key := trimPrefix "VESTIBULE_" $variable | lower | camelcase | untitle }}
{{- $_ := set $file $key (ternary $value (splitList "," $value) (hasSuffix "EXPRESSION" $variable)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "vestibule.name" $ }}-allow-lists
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
data:
  {{ . }}: {{ toYaml $file | printf "%s\n" | toJson }}
{{- end }}
