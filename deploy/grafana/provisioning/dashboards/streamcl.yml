apiVersion: 1
providers:
  - name: streamcl
    type: file
    options:
      path: /var/lib/grafana/dashboards/streamcl
