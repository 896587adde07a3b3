global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lossd
    dns_sd_configs:
      - { names: [lossd], type: A, port: 9464, refresh_interval: 10s }
