{{/* The routes that are turned on, as a list. The notes use the first one that fits. */}}
{{- define "vestibule.gatewayRoutes" -}}
{{- $v := .Values -}}
{{- with $v.discovery.traefikRoute }}
{{- if .enabled }}
- {host: {{ .host | quote }}, port: {{ .port }}, mode: passthrough}
{{- end }}
{{- end }}
{{- if $v.gateway.enabled }}
- {host: {{ $v.gateway.host | quote }}, port: {{ $v.gateway.port }}, mode: {{ $v.gateway.mode }}}
{{- end }}
{{- if $v.ingress.enabled }}
- {host: {{ $v.ingress.host | quote }}, port: 443, mode: {{ $v.ingress.mode }}}
{{- end }}
{{- if eq $v.service.type "LoadBalancer" }}
- {host: {{ first ($v.tls.extraNames | default (list $v.discovery.domain)) | quote }}, port: {{ $v.service.port }}, mode: passthrough}
{{- end }}
{{- end -}}

{{- define "vestibule.gatewayNotes" -}}
{{- $v := .Values -}}
{{- $discovery := $v.discovery -}}
{{- $name := include "vestibule.name" . -}}
{{- $kubectl := printf "kubectl -n %s" .Release.Namespace -}}
{{- $exec := printf "%s exec deploy/%s -- vestibule" $kubectl $name -}}
{{- $byName := dict -}}
{{- $byPath := dict -}}
{{- range include "vestibule.gatewayRoutes" . | fromYamlArray | reverse -}}
{{- if and $discovery.domain (eq .mode "passthrough") }}{{ $byName = . }}{{ end -}}
{{- if .host }}{{ $byPath = . }}{{ end -}}
{{- end -}}
vestibule is the gateway to the vclusters in {{ join ", " $discovery.namespaces | default "every namespace" }}, and can read every Secret there.
{{- if $byName }}
Point the DNS name *.{{ $discovery.domain }} at its route.
{{- end }}
{{- if $byPath }}
Point the DNS name {{ $byPath.host }} at its route.
{{- end }}

Once its pods are ready, this lists what it has found: {{ $exec }} clusters

{{ if include "vestibule.authenticationConfig" . -}}
{{- include "vestibule.loginNotes" (dict "root" . "route" $byPath) -}}
{{- else -}}
{{- include "vestibule.credentialNotes" (dict "root" . "byName" $byName "byPath" $byPath) -}}
{{- end }}
If something fails: {{ $exec }} doctor --cluster NAMESPACE/NAME
{{- if and $discovery.domain (not $byName) }}

Warning: no route of this release passes TLS through, which the names under {{ $discovery.domain }} need.
Fix: add a route with passthrough, or --set service.type=LoadBalancer. See docs/chart.md.
{{- else if and $discovery.domain $discovery.allNamespaces $v.gateway.enabled (eq $v.gateway.mode "passthrough") }}

Warning: the TLSRoute's wildcard must match two labels, and Traefik's matches only one.
Fix, for Traefik only: use discovery.traefikRoute in place of gateway.enabled, or list discovery.namespaces instead of allNamespaces.
{{- end }}
{{- end -}}

{{/* For a gateway at which people log in. `route` is the one for paths, if there is one. */}}
{{- define "vestibule.loginNotes" -}}
{{- $v := .root.Values -}}
{{- $name := include "vestibule.name" .root -}}
{{- $kubectl := printf "kubectl -n %s" .root.Release.Namespace -}}
{{- $route := .route | default (dict "host" "localhost" "port" 8443 "mode" "passthrough") -}}
{{- $server := printf "https://%s:%d" $route.host (int $route.port) | trimSuffix ":443" -}}
{{- $hasOwnCA := and (eq $route.mode "passthrough") (not $v.tls.secretName) -}}
{{- if include "vestibule.hostAuthorization" .root -}}
This lets a group edit in the vclusters of a namespace:

  kubectl -n NAMESPACE create rolebinding developers --clusterrole={{ $v.hostAuthorization.clusterRolePrefix | default "vestibule:" }}edit --group=GROUP

{{ end -}}
{{- if $hasOwnCA -}}
Give people the gateway's CA, which is no secret:

  {{ $kubectl }} get configmap {{ $name }}-ca -o 'jsonpath={.data.ca\.crt}' > gateway-ca.crt

{{ end -}}
With the plugin kubelogin, each of them gets a kubeconfig for their vclusters:

  curl -fsS {{ if $hasOwnCA }}--cacert gateway-ca.crt {{ end }}{{ $server }}/kubeconfig -o login.kubeconfig
  kubectl --kubeconfig login.kubeconfig get --raw /kubeconfig > vclusters.kubeconfig
{{ if not $hasOwnCA }}
If the certificate of {{ $route.host }} is of a private CA, give that to curl with --cacert, and to the chart as discovery.rootCA.
{{ end }}
{{- if not .route }}
No route has a name for the gateway itself, so forward a port first: {{ $kubectl }} port-forward service/{{ $name }} 8443:https
{{- $hasName := or $v.tls.extraNames $v.discovery.domain $v.tls.secretName }}
{{- if ne $v.service.type "LoadBalancer" }}
To serve others, give a route a host, or set service.type=LoadBalancer{{ if not $hasName }} and put its name into tls.extraNames{{ end }}.
{{- else if not $hasName }}
To serve others, put the load balancer's name into tls.extraNames.
{{- else }}
Others write the load balancer's name and port in place of localhost:8443.
{{- end }}
{{ end }}
{{- end -}}

{{/* For a gateway that takes only the credentials of its vclusters and its host. */}}
{{- define "vestibule.credentialNotes" -}}
{{- $v := .root.Values -}}
{{- $discovery := $v.discovery -}}
{{- $name := include "vestibule.name" .root -}}
{{- $kubectl := printf "kubectl -n %s" .root.Release.Namespace -}}
{{- $exec := printf "%s exec deploy/%s -- vestibule" $kubectl $name -}}
{{- $byName := .byName -}}
{{- $byPath := .byPath -}}
{{- $forwarded := not (or $byName $byPath) -}}
{{- $route := $byName | default $byPath | default (dict "host" "localhost" "port" 8443 "mode" "passthrough") -}}
{{- $host := ternary $route.host (printf "NAME.NAMESPACE.%s" $discovery.domain) (empty $byName) -}}
{{- $server := printf "https://%s:%d" $host (int $route.port) | trimSuffix ":443" -}}
{{- $flags := printf "--cluster NAMESPACE/NAME --server %s" $server -}}
{{- $terminated := eq $route.mode "terminate" -}}
{{- if $terminated -}}
{{- $flags = printf "%s --service-account default/default" $flags -}}
{{- else if not $byName -}}
{{- $flags = printf "%s --certificate-authority /var/run/vestibule/serving/ca.crt" $flags -}}
{{- end -}}
With one of those in place of NAMESPACE and NAME, this command writes a kubeconfig
{{- if $forwarded }}
and forwards a port until Ctrl-C{{ end }}:

  (umask 077; set -C; config=$({{ $exec }} kubeconfig {{ $flags }}) && printf '%s\n' "$config" > NAME-vestibule.kubeconfig)
{{- if $forwarded }} && {{ $kubectl }} port-forward service/{{ $name }} 8443:https{{ end }}

Then: kubectl --kubeconfig NAME-vestibule.kubeconfig auth whoami
{{ if not $terminated }}
That file holds the certificate of the vcluster's administrator, which can't be revoked, so give it to nobody.
To let people log in instead, see docs/gateway.md.
{{ end }}
{{- if $byName }}
A tenant who can read the Secret vc-NAME needs no right in this namespace:
vestibule kubeconfig {{ $flags }} -o NAME-vestibule.kubeconfig
{{ else if $terminated }}
The route terminates TLS, so client certificates can't get in and the kubeconfig holds a token.
Put an account with the rights you need in place of default/default.
{{- if not $v.trustedProxies }}
Logs and limits see only the route's address until you list its CIDR in trustedProxies.
{{- end }}
{{ else if $v.tls.secretName }}
A public issuer puts no ca.crt into the Secret {{ $v.tls.secretName }}. In that case write --system-ca in place of
--certificate-authority and its file.
{{ end }}
{{- end -}}
