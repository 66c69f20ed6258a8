{{- /* The NetworkPolicy of the proxy's pods. */ -}}

{{/* vcluster's label on the host namespaces that it syncs. It shortens a long value in this way. */}}
{{- define "vestibule.syncedNamespaceSelector" -}}
{{- $owner := printf "%s-x-%s" .Release.Namespace .Values.vcluster.name -}}
{{- if gt (len $owner) 63 -}}
{{- $owner = printf "%s-%s" (trunc 52 $owner) (sha256sum $owner | trunc 10) -}}
{{- end -}}
vcluster.loft.sh/managed-by: {{ $owner | quote }}
{{- end -}}

{{- $discovers := include "vestibule.discovers" . }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "vestibule.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "vestibule.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: {{ $.Values.listen.port }}
      {{- with .apiFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- if not $discovers }}
        - podSelector:
            matchLabels:
              vcluster.loft.sh/managed-by: {{ $.Values.vcluster.name | quote }}
        - namespaceSelector:
            matchLabels:
              {{- include "vestibule.syncedNamespaceSelector" $ | nindent 14 }}
        - podSelector:
            matchLabels:
              {{- include "vestibule.vclusterSelector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
    - ports:
        - port: {{ $.Values.listen.adminPort }}
      {{- with .metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - to:
        {{- if $discovers }}
        - podSelector:
            matchLabels:
              app: vcluster
          {{- with $.Values.discovery.namespaces }}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
        {{- else }}
        - podSelector:
            matchLabels:
              {{- include "vestibule.vclusterSelector" $ | nindent 14 }}
        {{- end }}
      ports:
        - port: 8443
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        {{- /* A policy sees the pod's port, not the Service's, and OpenShift's DNS pods listen on this one. */}}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
      {{- with .dnsTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if or $discovers (include "vestibule.hostFallback" $) (include "vestibule.authenticationConfig" $) }}
    {{- /* No selector can name the host's apiserver, or a provider. */}}
    - ports:
        - port: 443
        - port: 6443
    {{- end }}
    {{- with .extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
