{{/* Short enough for the suffix -upstream. */}}
{{- define "vestibule.name" -}}
{{- ternary .Release.Name (printf "%s-vestibule" .Release.Name) (contains "vestibule" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{/*
vcluster copies its tenants' pods and Services into this namespace with their labels, but never with `release`.
So that label keeps a tenant out of every selector here. vcluster's own network policies also know its peers by it.
*/}}
{{- define "vestibule.selector" -}}
{{- include "vestibule.checkMode" . -}}
app.kubernetes.io/name: vestibule
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- if .Values.discovery.enabled }}
release: {{ include "vestibule.name" . | quote }}
{{- else }}
release: {{ include "vestibule.vcluster" . | quote }}
{{- end }}
{{- end -}}

{{- define "vestibule.ownLabels" -}}
{{ include "vestibule.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "vestibule.labels" -}}
{{- include "vestibule.checkCommonLabels" . -}}
{{ include "vestibule.ownLabels" . }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Refuses a label that would change what a selector finds. */}}
{{- define "vestibule.checkCommonLabels" -}}
{{- $own := include "vestibule.ownLabels" . | fromYaml -}}
{{- range $key, $value := .Values.commonLabels -}}
{{- if eq $key "release" -}}
{{- fail "commonLabels has release, by which the chart selects its pods. Fix: remove it. For Prometheus, put it into serviceMonitor.labels and prometheusRule.labels" -}}
{{- else if or (hasKey $own $key) (and $.Values.serviceMonitor.enabled (eq $key "app.kubernetes.io/component")) -}}
{{- fail (printf "commonLabels has %s, which the chart sets itself. Fix: remove it" $key) -}}
{{- else if or (and (eq $key "app") (eq $value "vcluster")) (hasPrefix "vcluster.loft.sh/" $key) -}}
{{- fail (printf "commonLabels has %s=%s, so the proxy would be taken for a part of a vcluster. Fix: remove it" $key $value) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "vestibule.metadata" -}}
name: {{ include "vestibule.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "vestibule.labels" . | nindent 2 }}
{{- end -}}

{{- define "vestibule.vcluster" -}}
{{- required "vcluster.name is empty. Fix: add --set vcluster.name=NAME, and install into that vcluster's namespace. For a gateway to all vclusters, add --set discovery.enabled=true" .Values.vcluster.name -}}
{{- end -}}

{{- define "vestibule.vclusterSelector" -}}
app: vcluster
release: {{ include "vestibule.vcluster" . | quote }}
{{- end -}}

{{- define "vestibule.image" -}}
{{- with .Values.image -}}
{{- if regexMatch "[:@][^/]*$" .repository -}}
{{- fail "image.repository has a tag or a digest. Fix: give that as image.tag or image.digest" -}}
{{- end -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* The data of the Secret with this name, as JSON. Empty under `helm template`, which asks no cluster. */}}
{{- define "vestibule.secretData" -}}
{{- (lookup "v1" "Secret" .root.Release.Namespace .name).data | default dict | toJson -}}
{{- end -}}

{{/* The vcluster's own values, as YAML. */}}
{{- define "vestibule.vclusterConfig" -}}
{{- $data := include "vestibule.secretData" (dict "root" . "name" (printf "vc-config-%s" .Values.vcluster.name)) | fromJson -}}
{{- get $data "config.yaml" | b64dec -}}
{{- end -}}

{{/* The vcluster's cluster domain, which is cluster.local unless it has its own. */}}
{{- define "vestibule.clusterDomain" -}}
{{- if .Values.vcluster.clusterDomain -}}
{{- .Values.vcluster.clusterDomain -}}
{{- else -}}
{{- include "vestibule.vclusterConfig" . | fromYaml | dig "networking" "advanced" "clusterDomain" "" | trimAll "." | default "cluster.local" -}}
{{- end -}}
{{- end -}}

{{/* The stem of a CA's keys in NAME-certs: `given`, else `usual`, or ca if the Secret is known to lack that. */}}
{{- define "vestibule.caKey" -}}
{{- if .given -}}
{{- .given -}}
{{- else -}}
{{- $data := include "vestibule.secretData" (dict "root" .root "name" (printf "%s-certs" .root.Values.vcluster.name)) | fromJson -}}
{{- ternary .usual "ca" (or (empty $data) (hasKey $data (printf "%s.crt" .usual))) -}}
{{- end -}}
{{- end -}}

{{/* The CA of the proxy's certificate as PEM, from the Secret that has it, for a `route` that terminates TLS. */}}
{{- define "vestibule.servingCA" -}}
{{- $v := .root.Values -}}
{{- $secret := $v.tls.secretName | default (printf "%s-certs" $v.vcluster.name) -}}
{{- $key := "ca" -}}
{{- if not $v.tls.secretName -}}
{{- $key = include "vestibule.caKey" (dict "root" .root "given" $v.vcluster.serverCA "usual" "server-ca") -}}
{{- end -}}
{{- $data := include "vestibule.secretData" (dict "root" .root "name" $secret) | fromJson -}}
{{- get $data (printf "%s.crt" $key) | b64dec | required (printf "the %s must verify the proxy, but Helm can't read %s.crt from the Secret %s. Fix: %s" .route $key $secret .fix) -}}
{{- end -}}
