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
        - podSelector:
            matchLabels:
              vcluster.loft.sh/managed-by: {{ $.Values.vcluster.name | quote }}
        - podSelector:
            matchLabels:
              {{- include "vestibule.vclusterSelector" $ | nindent 14 }}
      {{- end }}
    - ports:
        - port: {{ $.Values.listen.adminPort }}
      {{- with .metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - to:
        - podSelector:
            matchLabels:
              {{- include "vestibule.vclusterSelector" $ | nindent 14 }}
      ports:
        - port: 8443
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- if $.Values.hostFallback.enabled }}
    {{- /* No selector can name the host's apiserver. */}}
    - ports:
        - port: 443
        - port: 6443
    {{- end }}
    {{- with .extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
{{- end }}
