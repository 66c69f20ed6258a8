{{/* What the notes say about a NetworkPolicy that may shut out the clients of a load balancer or a node port. */}}
{{- define "vestibule.serviceWarning" -}}
{{- $v := .Values -}}
{{- if and $v.networkPolicy.apiFrom (ne $v.service.type "ClusterIP") -}}
{{- $hasAddresses := false -}}
{{- range $v.networkPolicy.apiFrom -}}
{{- $hasAddresses = or $hasAddresses (hasKey . "ipBlock") -}}
{{- end -}}
{{- if not $hasAddresses -}}
networkPolicy.apiFrom names only pods, so it shuts out the clients of the {{ $v.service.type }}.
Fix: add an ipBlock for them, and --set service.externalTrafficPolicy=Local. See docs/chart.md.
{{- else if ne (toString $v.service.externalTrafficPolicy) "Local" -}}
networkPolicy.apiFrom may see a node's address in place of that of a client of the {{ $v.service.type }}.
Fix: add --set service.externalTrafficPolicy=Local. See docs/chart.md.
{{- end -}}
{{- end -}}
{{- end -}}

{{/* What the notes say about settings of the vcluster that defeat this chart's, as a list. */}}
{{- define "vestibule.warnings" -}}
{{- $v := .Values -}}
{{- $vcluster := include "vestibule.vclusterConfig" . | fromYaml -}}

{{- if and $v.networkPolicy.enabled $v.networkPolicy.apiFrom }}
{{- $policy := lookup "networking.k8s.io/v1" "NetworkPolicy" .Release.Namespace (printf "vc-cp-%s" $v.vcluster.name) }}
{{- $open := false }}
{{- range $rule := dig "spec" "ingress" list $policy }}
{{- range $rule.ports }}
{{- $open = or $open (and (not $rule.from) (eq (toString .port) (toString (int $v.listen.port)))) }}
{{- end }}
{{- end }}
{{- if $open }}
- |-
  networkPolicy.apiFrom has no effect, because the NetworkPolicy vc-cp-{{ $v.vcluster.name }} opens port {{ $v.listen.port }} to everyone.
  Fix: add --set listen.port=9443, unless the vcluster's pods go through the proxy. See docs/chart.md.
{{- end }}
{{- end }}

{{- $service := lookup "v1" "Service" .Release.Namespace $v.vcluster.name }}
{{- if eq (dig "spec" "selector" "app.kubernetes.io/name" "" $service) "vestibule" }}
{{- range $service.spec.ports }}
{{- if eq (toString .targetPort) (toString (int $v.listen.adminPort)) }}
- |-
  port {{ .port }} of the Service {{ $v.vcluster.name }} leads to the proxy's admin port.
  Fix: upgrade the vcluster with deploy/vcluster/pods-through-proxy.yaml, or set another listen.adminPort.
{{- end }}
{{- end }}
{{- end }}

{{- $export := $vcluster.exportKubeConfig | default dict }}
{{- if and (not $v.vcluster.kubeconfigSecret) (dig "serviceAccount" "name" "" $export) }}
- |-
  the vcluster's exportKubeConfig takes the admin's certificate out of the Secret vc-{{ $v.vcluster.name }}.
  Fix: add a Secret to exportKubeConfig.additionalSecrets, and name it in vcluster.kubeconfigSecret.
{{- end }}
{{- end -}}
