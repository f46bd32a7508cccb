apiVersion: 1
datasources:
  - name: streamcl-prometheus
    uid: streamcl-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
