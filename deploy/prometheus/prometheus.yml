global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: phrasetide
    authorization: {credentials_file: /run/secrets/phrasetide_token}
    static_configs:
      - targets: ["phrasetide:8377"]
