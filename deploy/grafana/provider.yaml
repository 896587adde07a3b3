apiVersion: 1
providers:
  - { name: lossd, type: file, options: { path: /etc/grafana/dashboards } }
