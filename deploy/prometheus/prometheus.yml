global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: cdc-relay
    static_configs:
      - targets: ["relay:9654"] # list every copy, standbys too
