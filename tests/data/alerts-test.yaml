rule_files: [../../charts/ca-priority-helper/files/alerts.yaml]
tests:
  # A healthy pair, whose standby is never in sync, with a hold that ends.
  - input_series:
      - {series: 'ca_priority_helper_ready{pod="a"}', values: 1+0x90}
      - {series: 'ca_priority_helper_leader{pod="a"}', values: 1+0x90}
      - {series: 'ca_priority_helper_leader{pod="b"}', values: 0+0x90}
      - {series: 'ca_priority_helper_in_sync{pod="a"}', values: 1+0x90}
      - {series: 'ca_priority_helper_in_sync{pod="b"}', values: 0+0x90}
      - {series: 'ca_priority_helper_holds{cause="no-capacity"}', values: 1+0x40 0+0x49}
    interval: 1m
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 70m, exp_samples: []}
  - input_series:
      - {series: 'ca_priority_helper_ready{job="a"}', values: 0+0x90}
      - {series: 'ca_priority_helper_leader{job="a"}', values: 0+0x90}
      - {series: 'ca_priority_helper_leader{job="b"}', values: 1+0x90}
      - {series: 'ca_priority_helper_in_sync{job="b"}', values: 0+0x90}
      - {series: 'ca_priority_helper_source_stale{source="advisor"}', values: 1+0x90}
      - {series: ca_priority_helper_hint_problems, values: 2+0x90}
      - {series: 'ca_priority_helper_holds{cause="breaker"}', values: 1+0x90}
    interval: 1m
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 70m
        exp_samples: [{labels: "{}", value: 7}]
  # A dry run has no leader.
  - input_series:
      - {series: ca_priority_helper_ready, values: 1+0x90}
      - {series: ca_priority_helper_leader, values: 0+0x90}
      - {series: ca_priority_helper_dry_run, values: 1+0x90}
      - {series: ca_priority_helper_in_sync, values: 0+0x90}
    interval: 1m
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 70m, exp_samples: []}
  # Fallback nodes are worth an alert only once spot has been back for a while.
  - input_series:
      - {series: ca_priority_helper_fallback_nodes, values: 3+0x200}
      - {series: 'ca_priority_helper_holds{cause="breaker"}', values: 1+0x60 0+0x139}
    interval: 1m
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CaPriorityHelperFallbackNodes", alertstate="firing"}', eval_time: 170m, exp_samples: []}
      - expr: count(ALERTS{alertname="CaPriorityHelperFallbackNodes", alertstate="firing"})
        eval_time: 190m
        exp_samples: [{labels: "{}", value: 1}]
  - interval: 1m
    input_series:
      - series: 'ca_priority_helper_commitment_hourly_dollars{namespace="n", job="j", commitment="1"}'
        values: 4x90
      - series: 'ca_priority_helper_commitment_unused_hourly_dollars{namespace="n", job="j", commitment="1"}'
        values: 0.1x9 1x80
    alert_rule_test:
      - {eval_time: 65m, alertname: CaPriorityHelperCommitmentUnused, exp_alerts: []}
      - eval_time: 71m
        alertname: CaPriorityHelperCommitmentUnused
        exp_alerts:
          - exp_labels: {namespace: "n", job: j, commitment: "1", severity: info}
            exp_annotations:
              summary: 25% of commitment 1 is paid for and unused. Check that a covered on-demand group shares a tier with spot.
  # The next leader has a few minutes to put such a pod back.
  - interval: 1m
    input_series:
      - {series: 'ca_priority_helper_pod_left_outside_replica_set{pod_name="apps/web-1"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: CaPriorityHelperPodOutsideReplicaSet, exp_alerts: []}
      - eval_time: 6m
        alertname: CaPriorityHelperPodOutsideReplicaSet
        exp_alerts:
          - exp_labels: {pod_name: apps/web-1, severity: warning}
            exp_annotations:
              summary: A move left pod apps/web-1 outside its ReplicaSet, so a deploy would not replace it. The command doctor gives the fix.
