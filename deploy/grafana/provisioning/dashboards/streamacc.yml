apiVersion: 1
providers:
  - name: streamacc
    type: file
    options:
      path: /etc/grafana/dashboards
