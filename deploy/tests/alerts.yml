rule_files: [../prometheus/alerts.yml]

tests:
  # Well for half an hour, and then not.
  - interval: 1m
    input_series:
      - { series: 'up{job="lossd"}', values: 1x30 0x30 }
      - { series: 'grpc_server_handled_total{job="lossd", grpc_code="Internal"}', values: 0x55 1x5 }
      - { series: 'grpc_server_started_total{grpc_service="lossd.v1.FitService"}', values: 0+100x61 }
      - { series: lossd_calls_shed_total, values: 0+1x30 30+10x30 }
      - { series: lossd_memory_budget_used_bytes, values: 50x30 90x30 }
      - { series: lossd_memory_budget_bytes, values: 100x61 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="LossdDown"}', value: 1 }
          - { labels: '{alertname="LossdFaults"}', value: 1 }
          - { labels: '{alertname="LossdShedding"}', value: 1 }
          - { labels: '{alertname="LossdBudgetFull"}', value: 1 }
