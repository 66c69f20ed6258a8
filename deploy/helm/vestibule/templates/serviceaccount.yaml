{{/* "true" if the proxy calls the host's apiserver, and so needs a token and rights there, else empty. */}}
{{- define "vestibule.callsHost" -}}
{{- if or .Values.discovery.enabled (include "vestibule.hostFallback" .) }}true{{ end -}}
{{- end -}}

{{- define "vestibule.serviceAccountName" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{- if $account.name -}}
{{- $account.name -}}
{{- else if dig "create" true $account -}}
{{- include "vestibule.name" . -}}
{{- else if include "vestibule.callsHost" . -}}
{{- fail "serviceAccount.name is empty, so the proxy's rights would go to every pod that uses the account default. Fix: add --set serviceAccount.name=NAME" -}}
{{- else -}}
default
{{- end -}}
{{- end -}}

{{/* The pod's automountServiceAccountToken. */}}
{{- define "vestibule.automount" -}}
{{- $given := (.Values.serviceAccount | default dict).automount -}}
{{- $path := "/var/run/secrets/kubernetes.io/serviceaccount" -}}
{{- $lacksToken := include "vestibule.callsHost" . | empty | not -}}
{{- range .Values.extraVolumeMounts -}}
{{- $lacksToken = and $lacksToken (ne (clean .mountPath) $path) -}}
{{- end -}}
{{- if not (kindIs "bool" $given) -}}
{{- $lacksToken -}}
{{- else if and $lacksToken (not $given) -}}
{{- fail (printf "serviceAccount.automount is false, but a gateway or hostFallback needs the token. Fix: remove it, or mount a token at %s with extraVolumeMounts" $path) -}}
{{- else -}}
{{- $given -}}
{{- end -}}
{{- end -}}

{{- $account := .Values.serviceAccount | default dict }}
{{- if dig "create" true $account }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "vestibule.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: {{ $account.automount | default false }}
{{- else if $account.annotations }}
{{- fail "serviceAccount.annotations can't reach an account that the chart does not create. Fix: annotate that account yourself, and remove them" }}
{{- end }}
