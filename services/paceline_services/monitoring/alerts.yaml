groups:
  - name: paceline
    rules:
      - alert: PacelineStalled
        expr: rate(paceline_steps_total[2m]) + rate(paceline_updates_total[2m]) == 0
        for: 5m
        annotations:
          summary: "{{ $labels.run }} takes no steps and makes no updates. Its logs say who waits for what."
      - alert: PacelineRatioOff
        # Early in a run, the slack alone accounts for a gap.
        expr: >-
          abs(paceline_samples_per_insert / paceline_target_samples_per_insert - 1) > 0.05
          and (paceline_samples_per_insert > paceline_target_samples_per_insert
          or paceline_pacing_lead_steps > 2 * paceline_pacing_slack_steps)
        for: 10m
        annotations:
          summary: "{{ $labels.run }} is more than 5% off its samples per insert."
      - alert: PacelinePolicyLagging
        expr: >-
          rate(paceline_policy_lag_updates_total[5m]) / rate(paceline_steps_total[5m])
          > 0.5 * paceline_policy_lag_limit_updates
        for: 5m
        annotations:
          summary: "The actors of {{ $labels.run }} use weights over half as old as the limit."
      - alert: PacelineRankCollapse
        expr: paceline_feature_rank < 0.5 * max_over_time(paceline_feature_rank[6h])
        for: 5m
        annotations:
          summary: "The feature rank of {{ $labels.run }} has more than halved."
      - alert: PacelineRestartLoop
        expr: increase(paceline_restarts_total[15m]) > 4
        annotations:
          summary: "{{ $labels.run }} keeps replacing its {{ $labels.role }}."
