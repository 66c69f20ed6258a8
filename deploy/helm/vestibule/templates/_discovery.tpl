{{/* "true" if host tokens get in, else empty. Left unset, that is so in gateway mode only. */}}
{{- define "vestibule.hostFallback" -}}
{{- $given := .Values.hostFallback.enabled -}}
{{- if ternary $given .Values.discovery.enabled (kindIs "bool" $given) }}true{{ end -}}
{{- end -}}

{{/* "true" if the host's RBAC decides which people enter, else empty. */}}
{{- define "vestibule.hostAuthorization" -}}
{{- if (.Values.hostAuthorization | default dict).enabled }}true{{ end -}}
{{- end -}}

{{/* Refuses the values that belong to the other mode, and a gateway that is not told where to look. */}}
{{- define "vestibule.checkMode" -}}
{{- $discovery := .Values.discovery -}}
{{- if $discovery.enabled -}}
{{- range $key, $value := .Values.vcluster -}}
{{- if $value -}}
{{- fail (printf "vcluster.%s describes one vcluster, but with discovery.enabled the gateway finds them all. Fix: remove it, and narrow the search with discovery.namespaces or discovery.selector" $key) -}}
{{- end -}}
{{- end -}}
{{- range list "CONFIG" "KUBECONFIG" "CONTEXT" "UPSTREAM_URL" "PROXY_CLIENT_CERT_FILE" "PROXY_CLIENT_KEY_FILE" "CLIENT_CA_FILE" "SERVICE_ACCOUNT_KEY_FILE" "SERVICE_ACCOUNT_ISSUER" "REPLACE_STALE_TOKENS" -}}
{{- if hasKey ($.Values.env | default dict) (print "VESTIBULE_" .) -}}
{{- fail (printf "env.VESTIBULE_%s can't apply to every vcluster that the gateway finds. Fix: remove it" .) -}}
{{- end -}}
{{- end -}}
{{- if hasKey (.Values.env | default dict) "VESTIBULE_DISCOVERY_NAMESPACES" -}}
{{- fail "env.VESTIBULE_DISCOVERY_NAMESPACES would not match the gateway's rights and routes. Fix: set discovery.namespaces instead" -}}
{{- end -}}
{{- if hasKey (.Values.env | default dict) "VESTIBULE_HOST_AUTHORIZATION" -}}
{{- fail "env.VESTIBULE_HOST_AUTHORIZATION would not match the gateway's rights. Fix: set hostAuthorization.enabled instead" -}}
{{- end -}}
{{- if and $discovery.namespaces $discovery.allNamespaces -}}
{{- fail "discovery has both namespaces and allNamespaces. Fix: keep one of them" -}}
{{- else if not (or $discovery.namespaces $discovery.allNamespaces) -}}
{{- fail "discovery.namespaces is empty. The gateway can read every Secret where it looks for vclusters. Fix: add --set 'discovery.namespaces={team-a,team-b}', or --set discovery.allNamespaces=true to give it all Secrets of the host, those of kube-system included" -}}
{{- end -}}
{{- else -}}
{{- if include "vestibule.hostAuthorization" . -}}
{{- fail "hostAuthorization is not used in front of one vcluster. Fix: remove it, or add --set discovery.enabled=true" -}}
{{- end -}}
{{- range $key, $value := dict "domain" $discovery.domain "namespaces" $discovery.namespaces "allNamespaces" $discovery.allNamespaces "selector" $discovery.selector "maxClusters" $discovery.maxClusters "rootCA" $discovery.rootCA "traefikRoute" $discovery.traefikRoute.enabled -}}
{{- if $value -}}
{{- fail (printf "discovery.%s is not used in front of one vcluster. Fix: remove it, or add --set discovery.enabled=true" $key) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The settings that only a gateway has, as a map of variables. */}}
{{- define "vestibule.discoverySettings" -}}
{{- with .Values.discovery -}}
VESTIBULE_DISCOVER_VCLUSTERS: "true"
{{- with .domain }}
VESTIBULE_DISCOVERY_DOMAIN: {{ . | quote }}
{{- end }}
{{- with .namespaces }}
VESTIBULE_DISCOVERY_NAMESPACES: {{ join "," . | quote }}
{{- end }}
{{- with .selector }}
VESTIBULE_DISCOVERY_SELECTOR: {{ . | quote }}
{{- end }}
{{- if .rootCA }}
VESTIBULE_ROOT_CA_FILE: /var/run/vestibule/root-ca/ca.crt
{{- end }}
{{- with .maxClusters }}
VESTIBULE_DISCOVERY_MAX_CLUSTERS: {{ int . | quote }}
{{- end }}
{{- end }}
{{- if not (include "vestibule.hostFallback" .) }}
VESTIBULE_DISCOVERY_HOST_FALLBACK: "false"
{{- end }}
{{- if include "vestibule.hostAuthorization" . }}
VESTIBULE_HOST_AUTHORIZATION: "true"
{{- end }}
{{- if ne .Values.identity "front-proxy" }}
VESTIBULE_IDENTITY: {{ .Values.identity }}
{{- end }}
{{- end -}}

{{/*
The host names of the Ingress or the Gateway API route in `key`, as a list. With passthrough, a gateway's route also
has wildcards for NAME.NAMESPACE.DOMAIN.
*/}}
{{- define "vestibule.routeHosts" -}}
{{- $route := get .root.Values .key -}}
{{- $discovery := .root.Values.discovery -}}
{{- $hosts := list $route.host | compact -}}
{{- $fix := printf "add --set %s.host=NAME" .key -}}
{{- if and $discovery.enabled (eq $route.mode "passthrough") -}}
{{- if not $discovery.domain -}}
{{- $fix = printf "%s for paths, or --set discovery.domain=DOMAIN for a name for each vcluster" $fix -}}
{{- else if $discovery.namespaces -}}
{{- range $discovery.namespaces -}}
{{- $hosts = append $hosts (printf "*.%s.%s" . $discovery.domain) -}}
{{- end -}}
{{- else if eq .key "gateway" -}}
{{- $hosts = append $hosts (printf "*.%s" $discovery.domain) -}}
{{- else -}}
{{- fail "an Ingress's wildcard matches one label, but NAME.NAMESPACE.DOMAIN has two. Fix: list discovery.namespaces instead of allNamespaces, or use discovery.traefikRoute, gateway or service.type=LoadBalancer in place of ingress" -}}
{{- end -}}
{{- end -}}
{{- if not $hosts -}}
{{- fail (printf "%s.host is empty. Fix: %s" .key $fix) -}}
{{- end -}}
{{- toYaml $hosts -}}
{{- end -}}
