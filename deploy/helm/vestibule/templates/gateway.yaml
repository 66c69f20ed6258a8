{{- /* The Gateway API route: a TLSRoute for passthrough, or an HTTPRoute and a BackendTLSPolicy for termination. */ -}}

{{/* The first of `versions` in which the cluster serves `kind`. Under `helm template`, which knows none, the first. */}}
{{- define "vestibule.gateway.apiVersion" -}}
{{- $served := list -}}
{{- range .versions -}}
{{- if $.root.Capabilities.APIVersions.Has (printf "gateway.networking.k8s.io/%s/%s" . $.kind) -}}
{{- $served = append $served . -}}
{{- end -}}
{{- end -}}
gateway.networking.k8s.io/{{ first ($served | default .versions) }}
{{- end -}}

{{- with .Values.gateway }}
{{- if .enabled }}
{{- if not .parentRefs }}
{{- fail "gateway.parentRefs is empty. Fix: add --set 'gateway.parentRefs[0].name=GATEWAY'" }}
{{- end }}
{{- $name := include "vestibule.name" $ }}
{{- $hosts := include "vestibule.routeHosts" (dict "root" $ "key" "gateway") | fromYamlArray }}
{{- $terminate := eq .mode "terminate" }}
{{- $ca := .backendCA }}
{{- if and (or $ca.configMapName $ca.system) (not $terminate) }}
{{- fail "gateway.backendCA is not used with passthrough. Fix: add --set gateway.mode=terminate" }}
{{- else if and $ca.configMapName $ca.system }}
{{- fail "gateway.backendCA has both configMapName and system. Fix: keep one of them" }}
{{- else if and $ca.system (not $.Values.tls.secretName) }}
{{- fail "gateway.backendCA.system can't verify a certificate of a private CA. Fix: remove it, or serve a public certificate with tls.secretName" }}
{{- end }}
{{- $kind := ternary "HTTPRoute" "TLSRoute" $terminate }}
{{- $versions := ternary (list "v1" "v1beta1") (list "v1" "v1alpha3" "v1alpha2") $terminate }}
{{- /* A route takes at most 16 host names. */}}
{{- range $index, $some := chunk 16 $hosts }}
---
apiVersion: {{ include "vestibule.gateway.apiVersion" (dict "root" $ "kind" $kind "versions" $versions) }}
kind: {{ $kind }}
metadata:
  name: {{ $name }}{{ if $index }}-{{ add1 $index }}{{ end }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
  {{- with $.Values.gateway.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  parentRefs:
    {{- toYaml $.Values.gateway.parentRefs | nindent 4 }}
  hostnames:
    {{- range $some }}
    - {{ . | quote }}
    {{- end }}
  rules:
    - backendRefs:
        - name: {{ $name }}
          port: {{ $.Values.service.port }}
      {{- if $terminate }}
      {{- /* A watch lasts for hours, and a controller's default timeout would cut it. */}}
      timeouts:
        request: 0s
      {{- end }}
{{- end }}
{{- if $terminate }}
---
apiVersion: {{ include "vestibule.gateway.apiVersion" (dict "root" $ "kind" "BackendTLSPolicy" "versions" (list "v1" "v1alpha3")) }}
kind: BackendTLSPolicy
metadata:
  {{- include "vestibule.metadata" $ | nindent 2 }}
spec:
  targetRefs:
    - group: ""
      kind: Service
      name: {{ $name }}
      sectionName: https
  validation:
    hostname: {{ .host | quote }}
    {{- if $ca.system }}
    wellKnownCACertificates: System
    {{- else }}
    caCertificateRefs:
      - group: ""
        kind: ConfigMap
        name: {{ $ca.configMapName | default (printf "%s-ca" $name) | quote }}
    {{- end }}
{{- /* The CA that the chart makes in gateway mode comes with this ConfigMap. */}}
{{- $ownCA := and $.Values.discovery.enabled (not $.Values.tls.secretName) }}
{{- if not (or $ca.system $ca.configMapName $ownCA) }}
---
{{- /* Controllers of the Gateway API need only support a ConfigMap here, and the Secret also holds keys. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "vestibule.labels" $ | nindent 4 }}
data:
  {{- $fix := "put the CA into a ConfigMap as ca.crt and add --set gateway.backendCA.configMapName=NAME, or for a public issuer add --set gateway.backendCA.system=true" }}
  ca.crt: {{ include "vestibule.servingCA" (dict "root" $ "route" "Gateway API's controller" "fix" $fix) | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
