# The host names are those of ../compose.yaml.
global:
  scrape_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules know the job by this name. List every instance: each reports only its own domains.
  - job_name: streamacc
    static_configs:
      - targets: ["streamacc:9464"]
