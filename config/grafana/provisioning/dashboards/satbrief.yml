apiVersion: 1

providers:
  - name: satbrief
    type: file
    options:
      path: /etc/grafana/satbrief
