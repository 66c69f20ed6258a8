# A Prometheus rule file, which the chart installs with prometheusRule.enabled. See docs/monitoring.md.
#
# A discovered vcluster that is not ready raises only the alert for its state, and none while it is paused or asleep.
# Only a discovered one has a slash in its name.
groups:
  - name: vestibule
    rules:
      - alert: VestibuleDown
        expr: max by (namespace, job) (up{job=~".*vestibule.*"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of {{ $labels.job }} in {{ $labels.namespace }} answers.
          description: Read the pods' logs. A start-up error names its cause and its fix.

      - alert: VestibuleUpstreamUnreachable
        expr: |
          sum by (namespace, job, cluster) (rate(vestibule_failures_total{reason="upstream_unreachable"}[2m])) > 0
            unless on (namespace, job, cluster) vestibule_cluster_state{cluster=~".+/.+", state!="Ready"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't reach the cluster {{ $labels.cluster }}.
          description: Check that the vcluster runs, then run `vestibule doctor` in a proxy pod.

      - alert: VestibuleUpstreamRefusesProxy
        expr: |
          sum by (namespace, job, cluster) (rate(vestibule_failures_total{reason="upstream_refused_proxy"}[2m])) > 0
            unless on (namespace, job, cluster) vestibule_cluster_state{cluster=~".+/.+", state!="Ready"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The cluster {{ $labels.cluster }} refuses the credential of the proxy in {{ $labels.namespace }}.
          description: The front-proxy certificate or the kubeconfig is stale. Run `vestibule doctor` in a proxy pod.

      - alert: VestibuleServerErrors
        expr: |
          sum by (namespace, job, cluster) (rate(vestibule_requests_total{code=~"5.."}[5m]))
            / sum by (namespace, job, cluster) (rate(vestibule_requests_total[5m])) > 0.05
            unless on (namespace, job, cluster) vestibule_cluster_state{cluster=~".+/.+", state!="Ready"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of requests to {{ $labels.cluster }} in {{ $labels.namespace }} end in a server error.
          description: If vestibule_failures_total is flat, and no review fails, the errors are the upstream's own.

      - alert: VestibuleReviewsFailing
        expr: |
          sum by (namespace, job, cluster, reviewer, result) (rate(vestibule_reviews_total{result=~"failed|throttled"}[2m])) > 0
            unless on (namespace, job, cluster) vestibule_cluster_state{cluster=~".+/.+", state!="Ready"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Reviews of the kind {{ $labels.reviewer }} in {{ $labels.namespace }} are {{ $labels.result }}.
          description: Callers who need a review are turned away. The log names the missing permission or the throttled clients.

      - alert: VestibuleTokensMisconfigured
        expr: sum by (namespace, job, cluster, result) (rate(vestibule_authentications_total{result=~"audience|issuer"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} refuses tokens of {{ $labels.cluster }} over their {{ $labels.result }}.
          description: The cluster signed them, so compare --cluster-domain, --api-audiences and --service-account-issuer with its own.

      - alert: VestibuleRevocationWatchDown
        expr: |
          min by (namespace, job, cluster, resource) (vestibule_revocation_watch_up) == 0
            unless on (namespace, job, cluster) vestibule_cluster_state{cluster=~".+/.+", state!="Ready"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't watch the {{ $labels.resource }} of {{ $labels.cluster }}.
          description: It asks the upstream about each token instead. Check its right to list and watch them.

      - alert: VestibuleLimitReached
        expr: sum by (namespace, job, reason) (rate(vestibule_failures_total{reason=~"max_connections|max_requests|max_streams|memory_budget"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} turns clients away at its limit {{ $labels.reason }}.
          description: Add replicas, or raise the flag of that name.

      - alert: VestibuleRewritesFailing
        expr: sum by (namespace, job, cluster, format) (rate(vestibule_rewrites_total{result=~"failed|over_budget"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't give links to {{ $labels.format }} replies.
          description: The log gives the cause, unless it is --memory-budget. --self-link-never exempts a client meanwhile.

      # The proxy tries a bad file again and again, so this lasts until the file is good.
      - alert: VestibuleClusterCannotStart
        expr: |
          max by (namespace, job, cluster) (vestibule_cluster_start_failed) > 0
            unless on (namespace, job, cluster) vestibule_cluster_state{cluster=~".+/.+"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't start the cluster {{ $labels.cluster }}.
          description: Its log, and /readyz/{{ $labels.cluster }} on the admin port, name the cause and the fix.

      - alert: VestibuleReloadFailing
        expr: sum by (namespace, job, cluster, what) (rate(vestibule_reloads_total{result="failed"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't use its changed {{ $labels.what }}.
          description: It keeps the last good one, but would not survive a restart. The log names the file and the fix.

      - alert: VestibuleProviderDown
        expr: max by (namespace, job) (vestibule_oidc_providers_down) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't read an OpenID provider's keys.
          description: Known keys still work, but not after a restart or a rotation. The log names the issuer and the cause.

      - alert: VestibuleAuditLogDown
        expr: max by (namespace, job) (vestibule_audit_log_down) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The proxy in {{ $labels.namespace }} can't write its audit log.
          description: Everyone but the clusters' own service accounts gets a 503. The log names the cause.

      - alert: VestibuleAuditEventsDropped
        expr: sum by (namespace, job) (increase(vestibule_dropped_audit_events_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: The proxy in {{ $labels.namespace }} has refused requests without an audit event.
          description: The audit log is down or too slow, or an address floods the proxy without a credential. The log names the clients.

      - alert: VestibuleCertificateExpiring
        expr: |
          min by (namespace, job, cluster, certificate) (vestibule_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
            unless on (namespace, job, cluster) vestibule_cluster_state{state=~"Paused|Asleep"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.certificate }} certificate of the proxy in {{ $labels.namespace }} expires within 14 days.
          description: Renew it, or its CA. The proxy picks up the new file by itself.

      - alert: VestibuleCertificateAlmostExpired
        expr: |
          min by (namespace, job, cluster, certificate) (vestibule_certificate_expiry_timestamp_seconds) - time() < 2 * 86400
            unless on (namespace, job, cluster) vestibule_cluster_state{state=~"Paused|Asleep"} == 1
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.certificate }} certificate of the proxy in {{ $labels.namespace }} expires within 2 days.
          description: Renew it, or its CA. The proxy picks up the new file by itself.

  - name: vestibule-gateway
    rules:
      - alert: VestibuleDiscoveryDown
        expr: min by (namespace, job) (vestibule_discovery_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The gateway in {{ $labels.namespace }} can't watch the host for vclusters.
          description: It serves those that it knows, but misses new ones, deletions and new certificates. Its log names the cause.

      # The range bridges the moments in which the gateway tries the cluster again.
      - alert: VestibuleClusterUnreachable
        expr: |
          max by (namespace, job, cluster) (max_over_time(vestibule_cluster_state{cluster=~".+/.+", state="Unreachable"}[2m])) == 1
            unless on (namespace, job, cluster) vestibule_cluster_state{state=~"Paused|Asleep"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The gateway in {{ $labels.namespace }} can't reach the vcluster {{ $labels.cluster }}.
          description: It is not paused, scaled to zero or asleep. Check its pods, then run `vestibule doctor --cluster {{ $labels.cluster }}` in a gateway pod.

      - alert: VestibuleClusterBroken
        expr: |
          max by (namespace, job, cluster) (max_over_time(vestibule_cluster_state{cluster=~".+/.+", state="Broken"}[2m])) == 1
            unless on (namespace, job, cluster) vestibule_cluster_state{state=~"Paused|Asleep"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The gateway in {{ $labels.namespace }} can't serve the vcluster {{ $labels.cluster }}.
          description: The Events of its Service, and `vestibule clusters` in a gateway pod, give the reason.

      - alert: VestibuleClusterStuck
        expr: |
          max by (namespace, job, cluster) (vestibule_cluster_state{cluster=~".+/.+", state=~"Pending|Starting"}) == 1
            unless on (namespace, job, cluster) vestibule_cluster_state{state=~"Paused|Asleep"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The vcluster {{ $labels.cluster }} has not come up for the gateway in {{ $labels.namespace }}.
          description: The Events of its Service, and `vestibule clusters` in a gateway pod, say what it waits for.
