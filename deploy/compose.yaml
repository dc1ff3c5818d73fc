# powderd on the CPU, with Prometheus and Grafana. docs/deploy.md has the steps and the variables.
name: powderd

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # It rotates its files, which the default driver does not.

services:
  powderd:
    <<: *confined
    image: powderd:cpu
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BACKEND: cpu
    environment:
      # As in `ports`. Beyond loopback, the daemon needs compose.tls.yaml or the next variable.
      POWDERD_PUBLISHED_ON: ${GRPC_BIND:-127.0.0.1}
      POWDERD_ALLOW_INSECURE: ${POWDERD_ALLOW_INSECURE:-}
      POWDERD_DEVICES: cpu
      POWDERD_LOG_LEVEL: ${POWDERD_LOG_LEVEL:-}
      POWDERD_LOG_FORMAT: ${POWDERD_LOG_FORMAT:-}
    ports:
      - ${GRPC_BIND:-127.0.0.1}:${GRPC_PORT:-50051}:50051
    read_only: true
    tmpfs: [/tmp]
    restart: unless-stopped

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - ./prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    ports:
      - ${PROMETHEUS_BIND:-127.0.0.1}:${PROMETHEUS_PORT:-9090}:9090
    restart: unless-stopped

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana and put it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/powderd.json
      # Docker hands a site's web proxy to every container, and the proxy does not know this name.
      NO_PROXY: prometheus
      no_proxy: prometheus
      # Beamline networks seldom reach the internet.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    ports:
      - ${GRAFANA_BIND:-127.0.0.1}:${GRAFANA_PORT:-3000}:3000
    depends_on: [prometheus]
    restart: unless-stopped

  # Simulated Eiger2 4M frames, as fast as the daemon takes them, for ten minutes.
  demo:
    <<: *confined
    profiles: [demo]
    image: powderd:cpu
    pull_policy: never # The service above builds it.
    entrypoint: [powder]
    command:
      - bench
      - --server=powderd:50051
      - --only=client
      - --scan=sparse_gaps
      - --seconds=30
      - --repeats=20
    healthcheck:
      disable: true
    depends_on:
      powderd:
        condition: service_healthy

  # Integrates a detector's stream. Read the warning in docs/bridge.md first.
  bridge:
    <<: *confined
    profiles: [bridge]
    image: powderd:cpu
    pull_policy: never
    entrypoint: [powder]
    command: >-
      bridge --from "${BRIDGE_FROM:-}" --poni calib.poni --output patterns
      --server powderd:50051 --metrics-listen 0.0.0.0:9465 ${BRIDGE_FLAGS:-}
    user: ${BRIDGE_USER:-10001:10001}
    working_dir: /data
    volumes:
      # The whole folder, or a PONI that an editor replaces would not be seen.
      - ${BRIDGE_DIR:-./bridge}:/data:z
    ports:
      - ${FORWARD_BIND:-127.0.0.1}:${FORWARD_PORT:-9999}:9999
    healthcheck:
      disable: true
    read_only: true
    depends_on: [powderd] # So that it stops first. It does not need the daemon to be up.
    stop_grace_period: 2m
    restart: unless-stopped

volumes:
  prometheus:
  grafana:
