name: lossd

services:
  lossd:
    build: ..
    image: lossd
    environment:
      LOSSD_TOKEN: ${LOSSD_TOKEN:?set LOSSD_TOKEN to the bearer token that clients will send}
      LOSSD_LOG_FORMAT: json
      LOSSD_SHUTDOWN_DELAY_SECONDS: 3
      LOSSD_DRAIN_SECONDS: 20
    deploy:
      replicas: 3
      resources:
        limits: { cpus: "1", memory: 1g }
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The shutdown delay, the 20 s drain, and a margin.
    stop_grace_period: 30s
    restart: unless-stopped

  proxy:
    image: docker.io/library/haproxy:2.8
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:50051:50051"]
    depends_on: [lossd]
    restart: unless-stopped

  prometheus:
    image: docker.io/prom/prometheus:v2.53.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: docker.io/grafana/grafana:11.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/lossd.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/lossd.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/lossd.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped
