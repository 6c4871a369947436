rule_files:
  - rules.yml

scrape_configs:
  - job_name: dlq
    scrape_interval: 30s
    static_configs:
      - targets: ["localhost:9237"]
    metric_relabel_configs:
      # sql_dlq{metric="dlq_jobs"} becomes dlq_jobs, as dlq_metrics() names it.
      - source_labels: [__name__, metric]
        regex: sql_dlq;(.+)
        target_label: __name__
      - action: labeldrop
        regex: metric|col|driver|user
