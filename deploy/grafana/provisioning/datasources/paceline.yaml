apiVersion: 1
datasources:
  - name: Paceline
    uid: paceline
    type: prometheus
    access: proxy
    url: http://127.0.0.1:${PACELINE_PROMETHEUS_PORT}
    isDefault: true
