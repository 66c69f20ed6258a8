{{- /* The NetworkPolicy of the proxy's pods. A gateway always has one, because its admin port names every tenant. */ -}}

{{/* vcluster's label on the host namespaces that it syncs. It shortens a long value in this way. */}}
{{- define "vestibule.syncedNamespaceSelector" -}}
{{- $owner := printf "%s-x-%s" .Release.Namespace .Values.vcluster.name -}}
{{- if gt (len $owner) 63 -}}
{{- $owner = printf "%s-%s" (trunc 52 $owner) (sha256sum $owner | trunc 10) -}}
{{- end -}}
vcluster.loft.sh/managed-by: {{ $owner | quote }}
{{- end -}}

{{- $discovers := .Values.discovery.enabled }}
{{- with .Values.networkPolicy }}
{{- if or .enabled $discovers }}
{{- if and $.Values.serviceMonitor.enabled (not .metricsFrom) }}
{{- fail "the NetworkPolicy closes the admin port to the Prometheus of serviceMonitor.enabled. Fix: name it, as with --set 'networkPolicy.metricsFrom[0].namespaceSelector.matchLabels.kubernetes\\.io/metadata\\.name=monitoring'" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "vestibule.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "vestibule.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .enabled }}, Egress{{ end }}]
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
    {{- /* The kubelet's probes need no rule, because a pod's own node may always reach it. */}}
    {{- with .metricsFrom }}
    - ports:
        - port: {{ $.Values.listen.adminPort }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- if .enabled }}
  egress:
    - to:
        {{- if $discovers }}
        {{- /* A vcluster's Service may lead to a proxy of its own, as the values in deploy/vcluster make it. */}}
        {{- range list "app: vcluster" "app.kubernetes.io/name: vestibule" }}
        - podSelector:
            matchLabels:
              {{ . }}
          {{- with $.Values.discovery.namespaces }}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
        {{- end }}
        {{- else }}
        - podSelector:
            matchLabels:
              {{- include "vestibule.vclusterSelector" $ | nindent 14 }}
        {{- end }}
      ports:
        - port: 8443
        {{- if $discovers }}
        - port: 18443
        {{- end }}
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
{{- else if .apiFrom }}
{{- fail "networkPolicy.apiFrom restricts nothing without the policy. Fix: add --set networkPolicy.enabled=true, or remove it" }}
{{- end }}
{{- end }}
