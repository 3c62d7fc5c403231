# Alert rules for satcore's metrics. docs/operating.md says what to do about each.
groups:
  - name: satcore
    rules:
      - alert: SatcoreSyncsStalled
        expr: satcore_sync_age_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }}: a worker is not syncing."
      - alert: SatcoreWorkLost
        expr: increase(satcore_lost_decisions_total[15m]) > 0 or delta(satcore_lost_rewards[15m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }}: a worker has lost decisions or rewards."
      - alert: SatcoreStoreDamaged
        expr: max by (deployment) (satcore_damaged_rows) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.deployment }}: rows of the store were damaged. Run satcore check."
      - alert: SatcoreBelowThreshold
        expr: max by (deployment) (satcore_segments_below_threshold) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }}: the mean served misses the threshold."
      - alert: SatcorePromiseAtRisk
        expr: max by (deployment) (satcore_segments_at_risk) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }}: a promise, a limit or a budget is not being kept."
      - alert: SatcoreThresholdUnreachable
        expr: max by (deployment) (satcore_segments{state="unreachable"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }}: no arm can reach the threshold."
      - alert: SatcoreRewardsRefused
        expr: >-
          sum by (deployment) (rate(satcore_rewards_total{outcome!="accepted"}[30m]))
          > 0.2 * sum by (deployment) (rate(satcore_rewards_total[30m]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }}: over a fifth of the rewards are expired or invalid."
      - alert: SatcoreClockWrong
        expr: satcore_clock_offset_seconds != 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.deployment }}: a worker's clock differs from the others."
