{{/* The Secret with the certificate to serve, or with a gateway's CA. Empty where the vcluster's CA issues it. */}}
{{- define "vestibule.servingSecret" -}}
{{- if .Values.tls.secretName -}}
{{- .Values.tls.secretName -}}
{{- else if .Values.discovery.enabled -}}
{{- include "vestibule.name" . }}-ca
{{- end -}}
{{- end -}}

{{/* The volumes that the chart's settings read, each under /var/run/vestibule by its name. */}}
{{- define "vestibule.ownVolumes" -}}
{{- $v := .Values -}}
{{- if not $v.discovery.enabled }}
- name: vcluster
  projected:
    defaultMode: 288 # 0440
    sources:
      - secret:
          name: {{ $v.vcluster.kubeconfigSecret | default (printf "vc-%s" $v.vcluster.name) | quote }}
          items:
            - {key: config, path: kubeconfig}
      - secret:
          name: {{ $v.vcluster.name }}-certs
          items:
            {{- if eq $v.identity "front-proxy" }}
            - {key: front-proxy-client.crt, path: front-proxy-client.crt}
            - {key: front-proxy-client.key, path: front-proxy-client.key}
            {{- end }}
            {{- $clientCA := include "vestibule.caKey" (dict "root" . "given" $v.vcluster.clientCA "usual" "client-ca") }}
            - {key: {{ printf "%s.crt" $clientCA | quote }}, path: client-ca.crt}
            {{- if not $v.tls.secretName }}
            {{- $serverCA := include "vestibule.caKey" (dict "root" . "given" $v.vcluster.serverCA "usual" "server-ca") }}
            - {key: {{ printf "%s.crt" $serverCA | quote }}, path: server-ca.crt}
            - {key: {{ printf "%s.key" $serverCA | quote }}, path: server-ca.key}
            {{- end }}
{{- end }}
{{- with include "vestibule.servingSecret" . }}
- name: serving
  secret:
    secretName: {{ . | quote }}
    defaultMode: 288 # 0440
{{- end }}
{{- if $v.discovery.rootCA }}
- name: root-ca
  configMap:
    name: {{ include "vestibule.name" . }}-root-ca
{{- end }}
{{- if include "vestibule.authenticationConfig" . }}
- name: oidc
  configMap:
    name: {{ include "vestibule.name" . }}-oidc
{{- end }}
{{- if include "vestibule.allowListsFile" . }}
- name: allow-lists
  configMap:
    name: {{ include "vestibule.name" . }}-allow-lists
{{- end }}
{{- end -}}

{{- define "vestibule.volumes" -}}
{{- $volumes := include "vestibule.ownVolumes" . | fromYamlArray -}}
{{- range $extra := .Values.extraVolumes -}}
{{- range $volumes -}}
{{- if eq .name $extra.name -}}
{{- fail (printf "extraVolumes has the name %q, which another volume of the pod has. Fix: choose another name" .name) -}}
{{- end -}}
{{- end -}}
{{- $volumes = append $volumes $extra -}}
{{- end -}}
{{- toYaml $volumes -}}
{{- end -}}

{{- define "vestibule.volumeMounts" -}}
{{- $mounts := list -}}
{{- range include "vestibule.ownVolumes" . | fromYamlArray -}}
{{- $mounts = append $mounts (dict "name" .name "mountPath" (print "/var/run/vestibule/" .name) "readOnly" true) -}}
{{- end -}}
{{- range $extra := .Values.extraVolumeMounts -}}
{{- range $mounts -}}
{{- if eq (clean .mountPath) (clean $extra.mountPath) -}}
{{- fail (printf "extraVolumeMounts has the path %q, where the volume %q is mounted. Fix: choose another path" .mountPath .name) -}}
{{- end -}}
{{- end -}}
{{- $mounts = append $mounts $extra -}}
{{- end -}}
{{- toYaml $mounts -}}
{{- end -}}
