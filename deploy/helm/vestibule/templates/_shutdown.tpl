{{/* The pod's terminationGracePeriodSeconds, which must outlast the proxy's shutdown, or the kubelet cuts that short. */}}
{{- define "vestibule.gracePeriod" -}}
{{- $given := .Values.terminationGracePeriodSeconds -}}
{{- $isGiven := not (kindIs "invalid" $given) -}}
{{- /* Only as a change of a date can a template read a duration. */ -}}
{{- $end := toDate "2006-01-02Z07:00" "1970-01-01Z" -}}
{{- range $name, $default := dict "VESTIBULE_SHUTDOWN_DELAY_DURATION" "5s" "VESTIBULE_SHUTDOWN_TIMEOUT" "20s" -}}
{{- $duration := include "vestibule.givenVariable" (dict "root" $ "name" $name) | default $default -}}
{{- if regexMatch `^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$` $duration -}}
{{- $end = mustDateModify $duration $end -}}
{{- else if not (contains "$(" $duration) -}}
{{- fail (printf "%s is not a duration. Fix: write it with units, such as 500ms, 90s or 1m30s" $name) -}}
{{- else if not $isGiven -}}
{{- fail (printf "%s refers to another variable, so the grace period can't follow it. Fix: write the duration itself, or set terminationGracePeriodSeconds" $name) -}}
{{- end -}}
{{- end -}}
{{- $shutdown := unixEpoch $end | int64 -}}
{{- if not $isGiven -}}
{{- /* The rest is for the last audit events. */ -}}
{{- add $shutdown 5 -}}
{{- else if gt (int64 $given) $shutdown -}}
{{- int64 $given -}}
{{- else -}}
{{- fail (printf "terminationGracePeriodSeconds is %d, but the proxy may take %d s to shut down. Fix: set it to null, so that it follows, or shorten env.VESTIBULE_SHUTDOWN_TIMEOUT" (int64 $given) $shutdown) -}}
{{- end -}}
{{- end -}}
