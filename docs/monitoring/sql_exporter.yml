# For justwatchcom/sql_exporter (Debian: prometheus-sql-exporter). The role needs pg_monitor.
# One query fetches everything, so each table is scanned once; prometheus.yml restores the names.
jobs:
  - name: dlq
    interval: 30s
    connections:
      - postgres://monitor@localhost:5432/app?sslmode=disable
    queries:
      - name: dlq
        help: The metrics of dlq, with each one's name in the label "metric".
        labels: [metric, queue, state, stage, outcome]
        values: [value]
        query: |
          SELECT metric, value,
                 coalesce(labels ->> 'queue', '') AS queue,
                 coalesce(labels ->> 'state', '') AS state,
                 coalesce(labels ->> 'stage', '') AS stage,
                 coalesce(labels ->> 'outcome', '') AS outcome
          FROM dlq_metric_rows()
