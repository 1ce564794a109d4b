# Grafana over the Prometheus of `paceline monitor DIR --port 9091`, at http://127.0.0.1:3000.
# `paceline cluster graphs FILE --port 9091` serves as well.
services:
  grafana:
    image: grafana/grafana-oss:11.6.0
    network_mode: host  # That Prometheus listens on loopback alone.
    environment:
      PACELINE_PROMETHEUS_PORT: ${PACELINE_PROMETHEUS_PORT:-9091}
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/paceline-dashboards:ro
