apiVersion: 1
providers:
  - {name: phrasetide, type: file, options: {path: /etc/grafana/dashboards}}
