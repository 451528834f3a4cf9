groups:
  - name: ca-priority-helper
    rules:
      - alert: CaPriorityHelperDown
        expr: absent(ca_priority_helper_ready == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica has a ranking, so the autoscaler is following an old one.
      - alert: CaPriorityHelperNoLeader
        expr: max by (namespace, job) (ca_priority_helper_leader) == 0 unless min by (namespace, job) (ca_priority_helper_dry_run) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica may write the ranking. Check the Lease and the logs.
      - alert: CaPriorityHelperNotPublishing
        expr: ca_priority_helper_leader == 1 and avg_over_time(ca_priority_helper_in_sync[10m]) < 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The ConfigMap does not hold the ranking. Writes fail, or something reverts them.
      - alert: CaPriorityHelperSourceStale
        expr: max by (namespace, job, source) (ca_priority_helper_source_stale) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} cannot be read. The log names the cause and the fix."
      - alert: CaPriorityHelperBadHints
        expr: max by (namespace, job) (ca_priority_helper_hint_problems) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Some hints are skipped. The ConfigMap's Events give the key and line.
      - alert: CaPriorityHelperLastingHold
        expr: max by (namespace, job, cause) (ca_priority_helper_holds{cause!~"launch-suspended|no-reservation"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Groups have been held for an hour ({{ $labels.cause }}). The status page shows the evidence."
      - alert: CaPriorityHelperSpotBreaker
        expr: max by (namespace, job) (ca_priority_helper_holds{cause="breaker"}) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Spot has run dry, so new nodes are on-demand.
      - alert: CaPriorityHelperFallbackNodes
        expr: max by (namespace, job) (ca_priority_helper_fallback_nodes) > 0 and max by (namespace, job) (ca_priority_helper_holds{cause="breaker"}) == 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} on-demand nodes from a spot shortage still run. The command report lists those that can be drained."
      - alert: CaPriorityHelperCommitmentUnused
        # The last few percent can be too little for one more node.
        expr: max by (namespace, job, commitment) (ca_priority_helper_commitment_unused_hourly_dollars / ca_priority_helper_commitment_hourly_dollars) > 0.05
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of commitment {{ $labels.commitment }} is paid for and unused. Check that a covered on-demand group shares a tier with spot."
      - alert: CaPriorityHelperPodOutsideReplicaSet
        expr: max by (namespace, job, pod_name) (ca_priority_helper_pod_left_outside_replica_set) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A move left pod {{ $labels.pod_name }} outside its ReplicaSet, so a deploy would not replace it. The command doctor gives the fix."
