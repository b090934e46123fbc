apiVersion: 1
providers:
  - name: cdc-relay
    type: file
    options:
      path: /var/lib/grafana/dashboards
