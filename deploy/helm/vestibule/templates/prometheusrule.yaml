{{/* The PromQL in `expr`, with each metric narrowed to this release, so that several releases raise no alert twice. */}}
{{- define "vestibule.scopedQuery" -}}
{{- $scope := printf "namespace=%q, service=\"%s-metrics\"" .root.Release.Namespace (include "vestibule.name" .root) -}}
{{- $metric := `\b(up|vestibule_\w+)` -}}
{{- $expr := regexReplaceAll (print $metric `\{`) .expr (printf "${1}{%s, " $scope) -}}
{{- regexReplaceAll (print $metric `([^\w{]|$)`) $expr (printf "${1}{%s}${2}" $scope) -}}
{{- end -}}

{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- if not $.Values.serviceMonitor.enabled }}
{{- fail "prometheusRule finds this release's metrics by the labels of its ServiceMonitor. Fix: add --set serviceMonitor.enabled=true, or if you scrape in another way, load the chart's files/alerts.yaml yourself" }}
{{- end }}
{{- /* The release tells the alerts of two gateways in one namespace apart. */}}
{{- $labels := mergeOverwrite (dict "release" $.Release.Name) (.additionalRuleLabels | default dict) }}
{{- $groups := list }}
{{- range ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- range .rules }}
{{- $_ := set . "expr" (include "vestibule.scopedQuery" (dict "root" $ "expr" .expr)) }}
{{- $_ := mergeOverwrite .labels $labels }}
{{- end }}
{{- if or $.Values.discovery.enabled (ne .name "vestibule-gateway") }}
{{- $groups = append $groups . }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "vestibule.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- /* These win, because kube-prometheus-stack finds rules by its own `release`. */}}
    {{- mergeOverwrite (include "vestibule.labels" $ | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
