# One node, with Prometheus and Grafana:
#   GRAFANA_PASSWORD=... docker compose --file deploy/compose.yaml up --detach
# All three use the host's network and listen on its loopback only, as they would outside containers.
name: streamcl

x-confined: &confined
  network_mode: host
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  streamcl:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      STREAMCL_LISTEN: tcp://127.0.0.1:5555
      STREAMCL_HTTP: 127.0.0.1:9555
    volumes:
      - state:/var/lib/streamcl
      - kernels:/var/cache/streamcl
    mem_limit: 4g
    stop_grace_period: 2m

  prometheus:
    <<: *confined
    image: prom/prometheus:v2.53.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=4GB
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    mem_limit: 1g

  grafana:
    <<: *confined
    image: grafana/grafana:11.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for Grafana's admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards/streamcl:ro
      - grafana:/var/lib/grafana
    mem_limit: 512m

volumes:
  state:
  kernels:
  prometheus:
  grafana:
