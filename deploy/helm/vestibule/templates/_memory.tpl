{{/* How many vclusters the pod must have room for, besides what one proxy needs. */}}
{{- define "vestibule.maxClusters" -}}
{{- if .Values.discovery.enabled -}}
{{- $given := include "vestibule.givenVariable" (dict "root" . "name" "VESTIBULE_DISCOVERY_MAX_CLUSTERS" "own" .Values.discovery.maxClusters) -}}
{{- float64 $given | int | default 2000 -}}
{{- else -}}
0
{{- end -}}
{{- end -}}

{{/*
The container's resources, with the default for each empty memory. The request covers what idle vclusters take, and the
limit has twice that room for them, because their indexes and caches get only half of the memory budget.
*/}}
{{- define "vestibule.resources" -}}
{{- $resources := .Values.resources | default dict | deepCopy -}}
{{- $idleMi := div (mul (include "vestibule.maxClusters" .) 128) 1000 -}}
{{- $limits := $resources.limits | default dict -}}
{{- if eq (toJson $limits.memory) `""` -}}
{{- $_ := set $limits "memory" (printf "%dMi" (add 512 (mul 2 $idleMi))) -}}
{{- end -}}
{{- $requests := $resources.requests | default dict -}}
{{- if eq (toJson $requests.memory) `""` -}}
{{- $requestMi := add 64 $idleMi -}}
{{- /* Kubernetes refuses a request above the limit. */ -}}
{{- with include "vestibule.memoryLimit" $resources | int64 -}}
{{- $requestMi = min $requestMi (div . 1048576) -}}
{{- end -}}
{{- $_ := set $requests "memory" (printf "%dMi" $requestMi) -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end -}}

{{/* The memory limit of these resources in bytes, from any form of a Kubernetes quantity. Without a limit, 0. */}}
{{- define "vestibule.memoryLimit" -}}
{{- $limit := get (.limits | default dict) "memory" | default 0 | toString | trim -}}
{{- $number := regexFind "^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?" $limit -}}
{{- $suffix := trimPrefix $number $limit -}}
{{- $scales := dict "" 1 "n" 1e-9 "u" 1e-6 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18 -}}
{{- $scale := 1 -}}
{{- range list "Ki" "Mi" "Gi" "Ti" "Pi" "Ei" -}}
{{- $scale = mul $scale 1024 -}}
{{- $_ := set $scales . $scale -}}
{{- end -}}
{{- if not (and $number (hasKey $scales $suffix)) -}}
{{- fail (printf "resources.limits.memory is %q, which is not a quantity. Fix: write one such as 512Mi or 1G" $limit) -}}
{{- end -}}
{{- $bytes := mulf $number (get $scales $suffix) -}}
{{- if and (gt $bytes 0.0) (lt $bytes 1048576.0) -}}
{{- fail (printf "resources.limits.memory is %q, which is less than 1Mi. Fix: write it with a unit such as Mi, as in 512Mi" $limit) -}}
{{- end -}}
{{- /* Kubernetes, too, caps a quantity at what 63 bits hold. */ -}}
{{- minf $bytes 9223372036854775807.0 | printf "%.0f" -}}
{{- end -}}

{{/* Three quarters of that limit, but at least the 16Mi that --memory-budget asks for. Without a limit, nothing. */}}
{{- define "vestibule.memoryBudget" -}}
{{- with include "vestibule.resources" . | fromYaml | include "vestibule.memoryLimit" | float64 -}}
{{- mulf . 0.75 | floor | maxf 16777216 | printf "%.0f" -}}
{{- end -}}
{{- end -}}
