{{/*
Refuses a blank key that was meant to narrow who gets in. Helm drops such a key together with its default, and the
templates would read that as no restriction.
*/}}
{{- define "vestibule.checkBlanks" -}}
{{- range $section, $keys := dict
  "discovery" (list "selector")
  "hostAuthorization" (list "enabled")
  "hostFallback" (list "allowUsers" "allowGroups" "audiences")
  "networkPolicy" (list "enabled" "apiFrom" "dnsTo")
  "oidc" (list "allowGroups" "allowExpression")
-}}
{{- $values := get $.Values $section | default dict -}}
{{- range $keys -}}
{{- if and $values (not (hasKey $values .)) -}}
{{- fail (printf "%s.%s is blank, which would restrict nothing. Fix: give it a value, or remove the key" $section .) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- /* Under --reuse-values, Helm may have neither default of these pairs. */ -}}
{{- if and (hasKey .Values.service "loadBalancerClass") (not (hasKey .Values.service "loadBalancerSourceRanges")) -}}
{{- fail "service.loadBalancerSourceRanges is blank, which would restrict nothing. Fix: give it a value, or remove the key" -}}
{{- end -}}
{{- if and (.Values.hostAuthorization | default dict).clusterRolePrefix (not .Values.authenticators) -}}
{{- fail "authenticators is blank, which would restrict nothing. Fix: give it a value, or remove the key" -}}
{{- end -}}
{{- end -}}

{{/* Refuses variables that admit callers whom no rule names. The proxy would not start with them. */}}
{{- define "vestibule.checkRules" -}}
{{- range $name, $value := pick . "VESTIBULE_OIDC_ALLOW_GROUPS" "VESTIBULE_OIDC_ALLOW_EXPRESSION" "VESTIBULE_HOST_ALLOW_USERS" "VESTIBULE_HOST_ALLOW_GROUPS" "VESTIBULE_HOST_AUDIENCES" "VESTIBULE_DISCOVERY_SELECTOR" "VESTIBULE_AUTHENTICATORS" -}}
{{- if not (toString $value | trim) -}}
{{- fail (printf "the values make %s blank. Fix: give it a value, or remove the key that sets it" $name) -}}
{{- end -}}
{{- end -}}
{{- $listed := .VESTIBULE_AUTHENTICATORS | default "" | toString | splitList "," | compact -}}
{{- if and (has "oidc" $listed) (not .VESTIBULE_AUTHENTICATION_CONFIG) -}}
{{- fail "authenticators names oidc, which is not configured. Fix: add --set-file oidc.authenticationConfig=FILE, or take it off the list" -}}
{{- end -}}
{{- $hasHost := or .VESTIBULE_HOST_IN_CLUSTER .VESTIBULE_HOST_KUBECONFIG .VESTIBULE_DISCOVER_VCLUSTERS -}}
{{- if and (has "host" $listed) (or (not $hasHost) (eq (toString .VESTIBULE_DISCOVERY_HOST_FALLBACK) "false")) -}}
{{- fail "authenticators names host, which is not configured. Fix: add --set hostFallback.enabled=true, or take it off the list" -}}
{{- end -}}
{{- if .VESTIBULE_DISCOVER_VCLUSTERS -}}
{{- $takesLogins := and .VESTIBULE_AUTHENTICATION_CONFIG (or (not $listed) (has "oidc" $listed)) -}}
{{- if and $takesLogins (not (or .VESTIBULE_HOST_AUTHORIZATION .VESTIBULE_OIDC_ALLOW_GROUPS .VESTIBULE_OIDC_ALLOW_EXPRESSION)) -}}
{{- fail "oidc.authenticationConfig would let everyone whom it accepts into every vcluster. Fix: say who may enter which in oidc.allowGroups or oidc.allowExpression, or add --set hostAuthorization.enabled=true. For everyone, add --set oidc.allowExpression=true" -}}
{{- end -}}
{{- else if or (eq (toString .VESTIBULE_HOST_IN_CLUSTER) "true") .VESTIBULE_HOST_KUBECONFIG -}}
{{- if not (or .VESTIBULE_HOST_ALLOW_USERS .VESTIBULE_HOST_ALLOW_GROUPS) -}}
{{- fail "env turns on the host fallback, but no list says who gets in. Fix: use hostFallback.enabled=true instead. For everyone, also add --set 'hostFallback.allowGroups={system:authenticated}'" -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Refuses a credential with which the proxy would take whoever answers for the vcluster. */}}
{{- define "vestibule.checkUpstream" -}}
{{- if not (or .Values.discovery.enabled .Values.vcluster.kubeconfigSecret) -}}
{{- $export := (include "vestibule.vclusterConfig" . | fromYaml).exportKubeConfig | default dict -}}
{{- if $export.insecure -}}
{{- fail (printf "exportKubeConfig.insecure takes the CA out of the Secret vc-%s, so the proxy would not verify the vcluster. Fix: add a Secret to the vcluster's exportKubeConfig.additionalSecrets, and name it in vcluster.kubeconfigSecret" .Values.vcluster.name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
