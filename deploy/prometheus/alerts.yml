groups:
  - name: lossd
    rules:
      - alert: LossdDown
        expr: absent(up{job="lossd"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: No replica is answering. }
      - alert: LossdFaults
        expr: sum(increase(grpc_server_handled_total{job="lossd", grpc_code="Internal"}[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: A call failed inside lossd; the log has the cause. }
      - alert: LossdShedding
        expr: >
          sum(rate(lossd_calls_shed_total[5m]))
          > 0.05 * sum(rate(grpc_server_started_total{grpc_service=~"lossd.+"}[5m]))
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Over 5% of calls are refused for overload; add replicas. }
      - alert: LossdBudgetFull
        expr: avg_over_time(lossd_memory_budget_used_bytes[10m]) / lossd_memory_budget_bytes > 0.8
        for: 10m
        labels: { severity: warning }
        annotations: { summary: A replica's memory budget is over 80% full. }
