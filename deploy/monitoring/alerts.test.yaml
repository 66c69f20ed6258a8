# Run with: promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: ordinary trouble alerts nobody
    interval: 1m
    input_series:
      - series: up{namespace="a", job="vestibule", instance="1"}
        values: 1+0x40
      - series: up{namespace="a", job="vestibule", instance="2"}
        values: 0+0x40
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="default", verb="get", code="200"}
        values: 0+100x40
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="default", verb="get", code="503"}
        values: 0+4x40
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="default", reason="upstream_unreachable"}
        values: 0 9 18+0x38
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="default", reason="upstream_interrupted"}
        values: 0+1x40
      - series: vestibule_reviews_total{namespace="a", job="vestibule", cluster="default", reviewer="host", result="denied"}
        values: 0+9x40
      - series: vestibule_authentications_total{namespace="a", job="vestibule", cluster="default", method="token", result="expired"}
        values: 0+9x40
      - series: vestibule_rewrites_total{namespace="a", job="vestibule", cluster="default", format="json", result="unsupported"}
        values: 0+9x40
      - series: vestibule_revocation_watch_up{namespace="a", job="vestibule", cluster="default", resource="pods"}
        values: 1 0 0 1+0x37
      - series: vestibule_reloads_total{namespace="a", job="vestibule", cluster="default", what="serving certificate", result="failed"}
        values: _ 1 3+0x38
      - series: vestibule_certificate_expiry_timestamp_seconds{namespace="a", job="vestibule", cluster="default", certificate="front_proxy"}
        values: 2592000+0x40
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: every replica is down
    interval: 1m
    input_series:
      - series: up{namespace="a", job="vestibule", instance="1"}
        values: 0+0x10
      - series: up{namespace="a", job="vestibule", instance="2"}
        values: 1 1 1 0+0x7
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="VestibuleDown"}', value: 1}
    alert_rule_test:
      - alertname: VestibuleDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: vestibule}
            exp_annotations:
              summary: No replica of vestibule in a answers.
              description: Read the pods' logs. A start-up error names its cause and its fix.

  - name: the upstream is away, then back
    interval: 1m
    input_series:
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="default", reason="upstream_unreachable"}
        values: 0+9x15 135+0x15
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="default", verb="get", code="503"}
        values: 0+9x15 135+0x15
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="default", verb="get", code="200"}
        values: 0+0x15 0+99x15
      - series: vestibule_revocation_watch_up{namespace="a", job="vestibule", cluster="default", resource="pods"}
        values: 0+0x15 1+0x15
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="default", state="Unreachable"}
        values: 1+0x15 0+0x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="VestibuleUpstreamUnreachable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="VestibuleUpstreamUnreachable"}', value: 1}
          - {labels: '{alertname="VestibuleServerErrors"}', value: 1}
          - {labels: '{alertname="VestibuleRevocationWatchDown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []

  - name: credentials and settings are wrong
    interval: 1m
    input_series:
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="default", reason="upstream_refused_proxy"}
        values: 0+1x20
      - series: vestibule_reviews_total{namespace="a", job="vestibule", cluster="default", reviewer="host", result="failed"}
        values: 0+1x20
      - series: vestibule_authentications_total{namespace="a", job="vestibule", cluster="default", method="token", result="audience"}
        values: 0+1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="VestibuleUpstreamRefusesProxy"}', value: 1}
          - {labels: '{alertname="VestibuleReviewsFailing"}', value: 1}
          - {labels: '{alertname="VestibuleTokensMisconfigured"}', value: 1}

  - name: replies are refused or aborted
    interval: 1m
    input_series:
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="default", reason="max_streams"}
        values: 0+1x20
      - series: vestibule_rewrites_total{namespace="a", job="vestibule", cluster="default", format="json", result="failed"}
        values: 0+1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="VestibuleLimitReached"}', value: 1}
          - {labels: '{alertname="VestibuleRewritesFailing"}', value: 1}

  - name: a cluster's file is missing
    interval: 1m
    input_series:
      - series: vestibule_cluster_start_failed{namespace="a", job="vestibule", cluster="red"}
        values: 1x10
      - series: vestibule_cluster_start_failed{namespace="a", job="vestibule", cluster="blue"}
        values: 1 1 0x8
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="red", state="Broken"}
        values: 1x10
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="VestibuleClusterCannotStart", cluster="red"}', value: 1}

  - name: a bad file stays for a while
    interval: 1m
    input_series:
      - series: vestibule_reloads_total{namespace="a", job="vestibule", cluster="", what="clusters", result="failed"}
        values: _ _ 30+30x10 330+0x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="VestibuleReloadFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: []

  - name: a certificate runs out
    interval: 1m
    input_series:
      - series: vestibule_certificate_expiry_timestamp_seconds{namespace="a", job="vestibule", cluster="default", certificate="front_proxy"}
        values: 174600+0x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VestibuleCertificateExpiring"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="VestibuleCertificateExpiring"}', value: 1}
          - {labels: '{alertname="VestibuleCertificateAlmostExpired"}', value: 1}

  - name: a paused or sleeping vcluster alerts nobody, though its clients go on calling
    interval: 1m
    input_series:
      - series: vestibule_discovery_up{namespace="a", job="vestibule"}
        values: 1x40
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/paused", state="Unreachable"}
        values: 1 1 1 0x37
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/paused", state="Paused"}
        values: 0 0 0 1x37
      - series: vestibule_cluster_start_failed{namespace="a", job="vestibule", cluster="t/paused"}
        values: 1x40
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="t/paused", verb="get", code="503"}
        values: 0+9x40
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="t/paused", reason="upstream_unreachable"}
        values: 0+9x40
      - series: vestibule_reviews_total{namespace="a", job="vestibule", cluster="t/paused", reviewer="upstream", result="failed"}
        values: 0+9x40
      - series: vestibule_revocation_watch_up{namespace="a", job="vestibule", cluster="t/paused", resource="pods"}
        values: 0x40
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/asleep", state="Asleep"}
        values: 1x40
      - series: vestibule_cluster_start_failed{namespace="a", job="vestibule", cluster="t/asleep"}
        values: 1x40
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="t/asleep", verb="get", code="503"}
        values: 0+9x40
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="t/asleep", reason="upstream_unreachable"}
        values: 0+9x40
      - series: vestibule_reviews_total{namespace="a", job="vestibule", cluster="t/asleep", reviewer="upstream", result="failed"}
        values: 0+9x40
      - series: vestibule_revocation_watch_up{namespace="a", job="vestibule", cluster="t/asleep", resource="pods"}
        values: 0x40
      - series: vestibule_certificate_expiry_timestamp_seconds{namespace="a", job="vestibule", cluster="t/asleep", certificate="front_proxy"}
        values: 3600x40
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: a vcluster that is down raises one alert, and its paused neighbour none
    interval: 1m
    input_series:
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/gone", state="Unreachable"}
        values: 1 1 1 0 1 1 0 1x13 0x19
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/gone", state="Starting"}
        values: 0 0 0 1 0 0 1 0x33
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/gone", state="Ready"}
        values: 0x20 1x19
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/broken", state="Broken"}
        values: 1x40
      - series: vestibule_cluster_start_failed{namespace="a", job="vestibule", cluster="t/broken"}
        values: 1x40
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="t/broken", verb="get", code="503"}
        values: 0+9x40
      - series: vestibule_failures_total{namespace="a", job="vestibule", cluster="t/broken", reason="upstream_unreachable"}
        values: 0+9x40
      - series: vestibule_reviews_total{namespace="a", job="vestibule", cluster="t/broken", reviewer="upstream", result="failed"}
        values: 0+9x40
      - series: vestibule_revocation_watch_up{namespace="a", job="vestibule", cluster="t/broken", resource="pods"}
        values: 0x40
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/new", state="Pending"}
        values: 1x40
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/paused", state="Paused"}
        values: 1x40
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="VestibuleClusterUnreachable", cluster="t/gone"}', value: 1}
          - {labels: '{alertname="VestibuleClusterBroken", cluster="t/broken"}', value: 1}
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="VestibuleClusterBroken", cluster="t/broken"}', value: 1}
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="VestibuleClusterBroken", cluster="t/broken"}', value: 1}
          - {labels: '{alertname="VestibuleClusterStuck", cluster="t/new"}', value: 1}

  - name: a ready vcluster raises the alerts of any cluster
    interval: 1m
    input_series:
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/ready", state="Ready"}
        values: 1x20
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/ready", state="Paused"}
        values: 0x20
      - series: vestibule_cluster_state{namespace="a", job="vestibule", cluster="t/paused", state="Paused"}
        values: 1x20
      - series: vestibule_requests_total{namespace="a", job="vestibule", cluster="t/ready", verb="get", code="500"}
        values: 0+9x20
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="VestibuleServerErrors", cluster="t/ready"}', value: 1}

  - name: one replica of a gateway loses its watch on the host
    interval: 1m
    input_series:
      - series: vestibule_discovery_up{namespace="a", job="vestibule", instance="1"}
        values: 1x20
      - series: vestibule_discovery_up{namespace="a", job="vestibule", instance="2"}
        values: 1 0 0 1 0x8 1x7
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="VestibuleDiscoveryDown"}', value: 1}
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []

  - name: the audit log is down, and later has no room for the refusals
    interval: 1m
    input_series:
      - series: vestibule_audit_log_down{namespace="a", job="vestibule", instance="1"}
        values: 0 0 1x5 0x20
      - series: vestibule_dropped_audit_events_total{namespace="a", job="vestibule", instance="1"}
        values: 0x6 40x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="VestibuleAuditLogDown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="VestibuleAuditEventsDropped"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: []

  - name: an OpenID provider is down for a moment, and then for long
    interval: 1m
    input_series:
      - series: vestibule_oidc_providers_down{namespace="a", job="vestibule", instance="1"}
        values: 0 1 1 0 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="VestibuleProviderDown"}', value: 1}
