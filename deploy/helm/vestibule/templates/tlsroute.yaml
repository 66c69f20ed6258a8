{{- with .Values.gateway }}
{{- if .enabled }}
{{- if not .parentRefs }}
{{- fail "gateway.parentRefs is empty. Fix: add --set 'gateway.parentRefs[0].name=GATEWAY'" }}
{{- end }}
apiVersion: gateway.networking.k8s.io/{{ ternary "v1" "v1alpha2" ($.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/TLSRoute") }}
kind: TLSRoute
metadata:
  {{- include "vestibule.metadata" $ | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs:
    {{- toYaml .parentRefs | nindent 4 }}
  hostnames:
    - {{ required "gateway.host is empty. Fix: add --set gateway.host=NAME" .host | quote }}
  rules:
    - backendRefs:
        - name: {{ include "vestibule.name" $ }}
          port: {{ $.Values.service.port }}
{{- end }}
{{- end }}
