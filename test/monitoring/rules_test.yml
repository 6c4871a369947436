# For promtool test rules: each alert fires for the queue or server in trouble, and for no other.
rule_files:
  - ../../docs/monitoring/rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'dlq_enabled{host="primary"}', values: 1x70}
      - {series: 'dlq_launcher_up{host="primary"}', values: 0x70}
      - {series: 'dlq_standby{host="primary"}', values: 0x70}
      - {series: 'dlq_enabled{host="standby"}', values: 1x70}
      - {series: 'dlq_launcher_up{host="standby"}', values: 0x70}
      - {series: 'dlq_standby{host="standby"}', values: 1x70}
      - {series: 'dlq_measured_timestamp_seconds{host="primary"}', values: 0+60x70}
      - {series: 'dlq_measured_timestamp_seconds{host="standby"}', values: 0x70}
      - {series: 'dlq_worker_starved_seconds{host="primary"}', values: 0+60x70}
      - {series: 'dlq_vacuum_held_back{host="primary"}', values: 1x70}
      - {series: 'dlq_lag_seconds{queue="slow"}', values: 600x70}
      - {series: 'dlq_queue_paused{queue="slow"}', values: 0x70}
      - {series: 'dlq_lag_seconds{queue="paused"}', values: 600x70}
      - {series: 'dlq_queue_paused{queue="paused"}', values: 1x70}
      - {series: 'dlq_quarantined_last_hour{queue="broken"}', values: 50x70}
      - {series: 'dlq_completed_last_hour{queue="broken"}', values: 100x70}
      - {series: 'dlq_quarantined_last_hour{queue="busy"}', values: 50x70}
      - {series: 'dlq_completed_last_hour{queue="busy"}', values: 100000x70}
      - {series: 'dlq_unknown_effects{queue="broken"}', values: 1x70}
      - {series: 'dlq_cases{queue="broken", state="divergent"}', values: 1x70}
      - {series: 'dlq_cases{queue="busy", state="open"}', values: 50x70}
      - {series: 'dlq_overdue_cases{queue="broken"}', values: 1x70}
      - {series: 'dlq_unreviewed_emergencies{queue="broken"}', values: 1x70}
    promql_expr_test:
      - expr: count by (alertname, host, queue) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="DlqMetricsMissing", host="standby"}', value: 1}
          - {labels: '{alertname="DlqWorkersDown", host="primary"}', value: 1}
          - {labels: '{alertname="DlqNoWorkerSlot", host="primary"}', value: 1}
          - {labels: '{alertname="DlqVacuumHeldBack", host="primary"}', value: 1}
          - {labels: '{alertname="DlqQueueLagging", queue="slow"}', value: 1}
          - {labels: '{alertname="DlqQueuePaused", queue="paused"}', value: 1}
          - {labels: '{alertname="DlqDeadLetterSurge", queue="broken"}', value: 1}
          - {labels: '{alertname="DlqUnknownEffects", queue="broken"}', value: 1}
          - {labels: '{alertname="DlqDivergence", queue="broken"}', value: 1}
          - {labels: '{alertname="DlqCasesOverdue", queue="broken"}', value: 1}
          - {labels: '{alertname="DlqEmergencyUnreviewed", queue="broken"}', value: 1}
