groups:
  - name: dlq
    rules:
      - alert: DlqMetricsMissing
        expr: absent(dlq_enabled) or time() - dlq_measured_timestamp_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The metrics of dlq are missing or stale.
          description: Check that sql_exporter runs, and can connect to the database.

      - alert: DlqWorkersDown
        expr: (dlq_enabled * dlq_launcher_up == 0) and dlq_standby == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: dlq is running no jobs in {{ $labels.database }}.
          description: Run SELECT * FROM dlq_health().

      - alert: DlqNoWorkerSlot
        expr: dlq_worker_starved_seconds > 60
        labels: {severity: warning}
        annotations:
          summary: dlq finds no free worker slot.
          description: Raise max_worker_processes and restart the server.

      - alert: DlqQueueLagging
        expr: dlq_lag_seconds > 300 and dlq_queue_paused == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs in {{ $labels.queue }} have waited {{ $value | humanizeDuration }}.
          description: Run SELECT * FROM dlq_health().

      - alert: DlqQueuePaused
        expr: dlq_queue_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has been paused for an hour.
          description: Resume it with dlq_resume.

      - alert: DlqDeadLetterSurge
        expr: dlq_quarantined_last_hour > 10 and dlq_quarantined_last_hour > 0.01 * dlq_completed_last_hour
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs of {{ $labels.queue }} went to quarantine in the last hour."
          description: Run SELECT * FROM dlq.signatures.

      - alert: DlqUnknownEffects
        expr: dlq_unknown_effects > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} effects in {{ $labels.queue }} may or may not have happened."
          description: Run SELECT * FROM dlq_reconcile(), then settle the rest with dlq_set_effect.

      - alert: DlqDivergence
        expr: dlq_cases{state="divergent"} > 0
        labels: {severity: critical}
        annotations:
          summary: A destination disagrees with {{ $value }} jobs of {{ $labels.queue }}.
          description: Read the column evidence of dlq.cases.

      - alert: DlqCasesOverdue
        expr: dlq_overdue_cases > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cases in {{ $labels.queue }} are older than its escalate_after."
          description: Replay, resolve or hold them.

      - alert: DlqEmergencyUnreviewed
        expr: dlq_unreviewed_emergencies > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: An emergency replay in {{ $labels.queue }} awaits its review.
          description: Review it with dlq_review.

      - alert: DlqVacuumHeldBack
        expr: dlq_vacuum_held_back == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An old transaction or slot keeps finished jobs from being vacuumed.
          description: SELECT * FROM dlq_health() names it.
