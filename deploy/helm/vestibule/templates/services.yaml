{{- $service := .Values.service -}}
{{- range list "loadBalancerSourceRanges" "loadBalancerClass" -}}
{{- if and (get $service .) (ne $service.type "LoadBalancer") -}}
{{- fail (printf "service.%s has no effect on a Service of the type %s. Fix: add --set service.type=LoadBalancer, or remove it" . $service.type) -}}
{{- end -}}
{{- end -}}
{{- if and $service.externalTrafficPolicy (not (has $service.type (list "LoadBalancer" "NodePort"))) -}}
{{- fail "service.externalTrafficPolicy has no effect on a Service of the type ClusterIP. Fix: set service.type to LoadBalancer or NodePort, or remove it" -}}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "vestibule.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- range $key, $value := pick $service "loadBalancerSourceRanges" "loadBalancerClass" "externalTrafficPolicy" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "vestibule.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.service.port }}
      targetPort: https
      appProtocol: https
{{- if not .Values.discovery.enabled }}
---
# The proxy's own way to the vcluster. vcluster's Service may lead to the proxy, and using that would be a loop.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "vestibule.name" . }}-upstream
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "vestibule.vclusterSelector" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: 8443
{{- end }}
