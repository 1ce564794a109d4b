rule_files: [../../services/paceline_services/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      # "sick" develops every fault at minute 20. "well" never has any.
      - {series: 'paceline_steps_total{run="sick"}', values: 0+600x20 12000x20}
      - {series: 'paceline_updates_total{run="sick"}', values: 0+300x20 6000x20}
      - {series: 'paceline_steps_total{run="well"}', values: 0+600x40}
      - {series: 'paceline_updates_total{run="well"}', values: 0+300x40}
      - {series: 'paceline_samples_per_insert{run="sick"}', values: 32x20 28x20}
      - {series: 'paceline_samples_per_insert{run="well"}', values: 28x40}
      - {series: 'paceline_target_samples_per_insert{run="sick"}', values: 32x41}
      - {series: 'paceline_target_samples_per_insert{run="well"}', values: 32x40}
      - {series: 'paceline_pacing_lead_steps{run="sick"}', values: 100x20 900x20}
      - {series: 'paceline_pacing_lead_steps{run="well"}', values: 100x40}
      - {series: 'paceline_pacing_slack_steps{run="sick"}', values: 128x41}
      - {series: 'paceline_pacing_slack_steps{run="well"}', values: 128x40}
      - {series: 'paceline_feature_rank{run="sick"}', values: 400x20 150x20}
      - {series: 'paceline_feature_rank{run="well"}', values: 400x20 300x20}
      - {series: 'paceline_restarts_total{run="sick", role="actor"}', values: 0x20 1+1x20}
      - {series: 'paceline_restarts_total{run="well", role="actor"}', values: 0x30 1x10}
      - {series: 'paceline_steps_total{run="lagging"}', values: 0+600x40}
      - {series: 'paceline_policy_lag_updates_total{run="lagging"}', values: 0+6000x20 600000+480000x20}
      - {series: 'paceline_policy_lag_updates_total{run="well"}', values: 0+6000x40}
      - {series: 'paceline_policy_lag_limit_updates{run="lagging"}', values: 1000x40}
      - {series: 'paceline_policy_lag_limit_updates{run="well"}', values: 1000x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m, exp_samples: []}
      - expr: count by (alertname, run) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="PacelineStalled", run="sick"}', value: 1}
          - {labels: '{alertname="PacelineRatioOff", run="sick"}', value: 1}
          - {labels: '{alertname="PacelineRankCollapse", run="sick"}', value: 1}
          - {labels: '{alertname="PacelineRestartLoop", run="sick"}', value: 1}
          - {labels: '{alertname="PacelinePolicyLagging", run="lagging"}', value: 1}
