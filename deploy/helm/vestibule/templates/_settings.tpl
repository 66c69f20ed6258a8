{{/* The proxy's settings, as a map of variables. */}}
{{- define "vestibule.settings" -}}
{{- $v := .Values -}}
{{- $discovers := .Values.discovery.enabled -}}
VESTIBULE_LISTEN: {{ printf "%s:%d" $v.listen.address (int $v.listen.port) | quote }}
VESTIBULE_ADMIN_LISTEN: {{ printf "%s:%d" $v.listen.address (int $v.listen.adminPort) | quote }}
VESTIBULE_LOG_LEVEL: {{ $v.log.level }}
VESTIBULE_LOG_FORMAT: {{ $v.log.format }}
{{- if $v.log.access }}
VESTIBULE_ACCESS_LOG: "true"
{{- end }}
{{- if $v.log.audit }}
VESTIBULE_AUDIT_LOG_PATH: "-"
{{- end }}
{{- with $v.trustedProxies }}
VESTIBULE_TRUSTED_PROXIES: {{ join "," . | quote }}
{{- end }}
{{- with include "vestibule.memoryBudget" . }}
VESTIBULE_MEMORY_BUDGET: {{ . | quote }}
{{- end }}

{{- if $discovers }}
{{ include "vestibule.discoverySettings" . }}
{{- else }}
VESTIBULE_KUBECONFIG: /var/run/vestibule/vcluster/kubeconfig
VESTIBULE_UPSTREAM_URL: {{ $v.vcluster.url | default (printf "https://%s-upstream.%s.svc" (include "vestibule.name" .) .Release.Namespace) | quote }}
{{- /* vcluster's certificate does not know this chart's Service, but always has this name. */}}
VESTIBULE_UPSTREAM_SERVER_NAME: localhost
{{- if eq $v.identity "front-proxy" }}
VESTIBULE_PROXY_CLIENT_CERT_FILE: /var/run/vestibule/vcluster/front-proxy-client.crt
VESTIBULE_PROXY_CLIENT_KEY_FILE: /var/run/vestibule/vcluster/front-proxy-client.key
{{- end }}
VESTIBULE_CLIENT_CA_FILE: /var/run/vestibule/vcluster/client-ca.crt
{{- /* The domain adds an audience. Whether the usual one counts is for the vcluster to say. */}}
{{- $domain := include "vestibule.clusterDomain" . }}
{{- if ne $domain "cluster.local" }}
VESTIBULE_CLUSTER_DOMAIN: {{ quote $domain }}
{{- end }}
{{- end }}

{{- if $v.tls.secretName }}
{{- if $v.tls.extraNames }}
{{- fail "tls.extraNames can't add names to the finished certificate in tls.secretName. Fix: keep one of them" }}
{{- end }}
VESTIBULE_TLS_CERT_FILE: /var/run/vestibule/serving/tls.crt
VESTIBULE_TLS_PRIVATE_KEY_FILE: /var/run/vestibule/serving/tls.key
{{- else if $discovers }}
VESTIBULE_TLS_CA_CERT_FILE: /var/run/vestibule/serving/ca.crt
VESTIBULE_TLS_CA_KEY_FILE: /var/run/vestibule/serving/ca.key
VESTIBULE_TLS_SAN: {{ include "vestibule.gatewayNames" . | quote }}
{{- else }}
VESTIBULE_TLS_CA_CERT_FILE: /var/run/vestibule/vcluster/server-ca.crt
VESTIBULE_TLS_CA_KEY_FILE: /var/run/vestibule/vcluster/server-ca.key
VESTIBULE_TLS_SAN: {{ include "vestibule.servingNames" . | quote }}
{{- end }}

{{- with include "vestibule.emulatedVersion" . }}
VESTIBULE_EMULATED_VERSION: {{ . | replace "$" "$$" | quote }}
{{- end }}

{{- with $v.removedAPIs }}
{{- $always := eq .mode "always" }}
{{- if $always }}
VESTIBULE_REMOVED_APIS: always
{{- end }}
{{- with .clients }}
{{- /* The kubelet would expand $(NAME), and turns $$ into $. */}}
VESTIBULE_REMOVED_APIS_FOR: {{ join "," . | replace "$" "$$" | quote }}
{{- end }}
{{- if .discardPodSecurityPolicies }}
{{- $env := $v.env | default dict }}
{{- if not (or $always .clients $v.emulatedVersion $env.VESTIBULE_REMOVED_APIS $env.VESTIBULE_REMOVED_APIS_FOR $env.VESTIBULE_EMULATED_VERSION) }}
{{- fail "removedAPIs.discardPodSecurityPolicies applies to no client. Fix: add --set removedAPIs.mode=always, list some in removedAPIs.clients, or set emulatedVersion" }}
{{- end }}
VESTIBULE_DISCARD_POD_SECURITY_POLICIES: "true"
{{- end }}
{{- end }}

{{- if kindIs "slice" $v.authenticators }}
VESTIBULE_AUTHENTICATORS: {{ join "," $v.authenticators | quote }}
{{- end }}

{{- with $v.oidc }}
{{- if .authenticationConfig }}
VESTIBULE_AUTHENTICATION_CONFIG: /var/run/vestibule/oidc/authentication.yaml
{{- else if or .allowGroups .allowExpression }}
{{- fail "oidc.allowGroups and oidc.allowExpression apply to nobody. Fix: add --set-file oidc.authenticationConfig=FILE" }}
{{- end }}
{{- end }}

{{- with include "vestibule.allowListsFile" . }}
VESTIBULE_ALLOW_LISTS_FILE: /var/run/vestibule/allow-lists/{{ . }}
{{- end }}

{{- with $v.hostFallback }}
{{- if include "vestibule.hostFallback" $ }}
{{- if not $discovers }}
VESTIBULE_HOST_IN_CLUSTER: "true"
{{- end }}
VESTIBULE_HOST_PREFIX: {{ .prefix | quote }}
{{- with .audiences }}
VESTIBULE_HOST_AUDIENCES: {{ join "," . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/*
What the pod will have in the variable `name`: the value in env, or else the chart's `own`, or else the last one in
envFrom, whose sources `helm template` can't read.
*/}}
{{- define "vestibule.givenVariable" -}}
{{- $value := "" -}}
{{- range $source := .root.Values.envFrom -}}
{{- $data := dict -}}
{{- with $source.configMapRef -}}
{{- $data = (lookup "v1" "ConfigMap" $.root.Release.Namespace .name).data -}}
{{- else -}}
{{- $data = include "vestibule.secretData" (dict "root" $.root "name" $source.secretRef.name) | fromJson -}}
{{- end -}}
{{- range $key, $text := $data -}}
{{- if eq (print ($source.prefix | default "") $key) $.name -}}
{{- $value = ternary (b64dec $text) $text (hasKey $source "secretRef") -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- dig .name (.own | default $value) (.root.Values.env | default dict) | toString | trim -}}
{{- end -}}

{{/* The entries of emulatedVersion, joined by commas. */}}
{{- define "vestibule.emulatedVersion" -}}
{{- $given := .Values.emulatedVersion | default list -}}
{{- $entries := ternary $given (list $given) (kindIs "slice" $given) -}}
{{- range append $entries ((.Values.env | default dict).VESTIBULE_EMULATED_VERSION | default "") -}}
{{- if not (kindIs "string" .) -}}
{{- fail (printf "the emulated version %v is a number, and as a number 1.20 is 1.2. Fix: put the release in quotes" .) -}}
{{- end -}}
{{- end -}}
{{- $minors := dict -}}
{{- range $entries -}}
{{- $clients := regexFind "^.*=" . | trimSuffix "=" | default "all clients" -}}
{{- $minor := index (splitList "=" . | last | splitList ".") 1 -}}
{{- if ne (get $minors $clients | default $minor) $minor -}}
{{- fail (printf "emulatedVersion gives %s both 1.%s and 1.%s. Fix: keep one of them" $clients (get $minors $clients) $minor) -}}
{{- end -}}
{{- $_ := set $minors $clients $minor -}}
{{- end -}}
{{- join "," $entries -}}
{{- end -}}

{{/* The names under which a gateway serves paths. */}}
{{- define "vestibule.gatewayNames" -}}
{{- $v := .Values -}}
{{- $name := include "vestibule.name" . -}}
{{- $names := list $name (printf "%s.%s" $name .Release.Namespace) (printf "%s.%s.svc" $name .Release.Namespace) -}}
{{- range list $v.ingress $v.gateway $v.discovery.traefikRoute -}}
{{- if and .enabled .host -}}
{{- $names = append $names .host -}}
{{- end -}}
{{- end -}}
{{- concat $names $v.tls.extraNames | uniq | join "," -}}
{{- end -}}

{{/* This chart's Service and routes, and all that the vcluster's own pods may call its API by. */}}
{{- define "vestibule.servingNames" -}}
{{- $v := .Values -}}
{{- $namespace := .Release.Namespace -}}
{{- $names := list -}}
{{- range list (include "vestibule.name" .) $v.vcluster.name -}}
{{- $names = concat $names (list . (printf "%s.%s" . $namespace) (printf "%s.%s.svc" . $namespace)) -}}
{{- end -}}
{{- $names = concat $names (list "kubernetes" "kubernetes.default" "kubernetes.default.svc") -}}
{{- $names = append $names (printf "kubernetes.default.svc.%s" (include "vestibule.clusterDomain" .)) -}}
{{- $names = concat $names (list "*.nodes.vcluster.com" (printf "*.%s.%s.nodes.vcluster.com" $v.vcluster.name $namespace)) -}}
{{- /* Pods dial the ClusterIP of vcluster's Service. The kubelet fills it in, so this also works under `helm template`. */ -}}
{{- $names = append $names (printf "$(%s_SERVICE_HOST)" ($v.vcluster.name | upper | replace "-" "_")) -}}
{{- /* vcluster's ServiceMonitor dials each pod behind that Service by its address. */ -}}
{{- $names = append $names "$(POD_IP)" -}}
{{- range list $v.ingress $v.gateway -}}
{{- if .enabled -}}
{{- $names = append $names .host -}}
{{- end -}}
{{- end -}}
{{- concat $names $v.tls.extraNames | uniq | join "," -}}
{{- end -}}
