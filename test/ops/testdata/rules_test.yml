# For promtool test rules. Each case has a relay in trouble beside a healthy one, which must stay quiet.
rule_files:
  - ../../../deploy/prometheus/rules.yml
evaluation_interval: 1m

tests:
  - name: late events fire once for two copies, and clear
    interval: 1m
    input_series:
      - {series: 'cdc_relay_oldest_unpublished_age_seconds{relay="shop",instance="a"}', values: 0 30 90 0}
      - {series: 'cdc_relay_oldest_unpublished_age_seconds{relay="shop",instance="b"}', values: 0 20 80 0}
      - {series: 'cdc_relay_oldest_unpublished_age_seconds{relay="fine",instance="c"}', values: 1x3}
    alert_rule_test:
      - {alertname: CDCRelayEventsLate, eval_time: 1m}
      - alertname: CDCRelayEventsLate
        eval_time: 2m
        exp_alerts:
          - exp_labels: {relay: shop, severity: critical}
            exp_annotations:
              summary: "shop: an event has waited 1m 30s to reach Kafka."
              runbook: docs/operations.md#cdcrelayeventslate
      - {alertname: CDCRelayEventsLate, eval_time: 3m}

  - name: no leader, first with a copy up and then with none, but not in a takeover
    interval: 1m
    input_series:
      - {series: 'cdc_relay_build_info{relay="shop",instance="a"}', values: 1x4 stale}
      - {series: 'cdc_relay_role{relay="shop",instance="a",role="leader"}', values: 1 0x3 stale}
      - {series: 'cdc_relay_build_info{relay="fine",instance="c"}', values: 1x120}
      - {series: 'cdc_relay_role{relay="fine",instance="b",role="leader"}', values: 1 1 1 stale}
      - {series: 'cdc_relay_role{relay="fine",instance="c",role="leader"}', values: 0x3 1x116}
    alert_rule_test:
      - {alertname: CDCRelayNoLeader, eval_time: 1m}
      - alertname: CDCRelayNoLeader
        eval_time: 3m
        exp_alerts: &noLeader
          - exp_labels: {relay: shop, severity: critical}
            exp_annotations:
              summary: "shop: no copy is publishing events."
              runbook: docs/operations.md#cdcrelaynoleader
      - {alertname: CDCRelayNoLeader, eval_time: 2h, exp_alerts: *noLeader}

  - name: a halt
    interval: 1m
    input_series:
      - {series: 'cdc_relay_role{relay="shop",role="halted"}', values: 0 1}
      - {series: 'cdc_relay_role{relay="fine",role="halted"}', values: 0 0}
    alert_rule_test:
      - {alertname: CDCRelayHalted, eval_time: 0m}
      - alertname: CDCRelayHalted
        eval_time: 1m
        exp_alerts:
          - exp_labels: {relay: shop, severity: critical}
            exp_annotations:
              summary: "shop: a copy has halted and needs a person."
              runbook: docs/operations.md#cdcrelayhalted

  - name: the WAL runs out in two hours, or has run out
    interval: 1m
    input_series:
      - {series: 'cdc_relay_slot_retained_wal_bytes{relay="shop"}', values: 0+60000000x60}
      - {series: 'cdc_relay_slot_wal_left_bytes{relay="shop"}', values: 9000000000-60000000x60}
      - {series: 'cdc_relay_slot_wal_left_bytes{relay="lost"}', values: _x50 0x10}
      - {series: 'cdc_relay_slot_retained_wal_bytes{relay="recovering"}', values: 6000000000-60000000x60}
      - {series: 'cdc_relay_slot_wal_left_bytes{relay="recovering"}', values: 1000+60000000x60}
    alert_rule_test:
      - {alertname: CDCRelayWALRunningOut, eval_time: 30m}
      - alertname: CDCRelayWALRunningOut
        eval_time: 60m
        exp_alerts:
          - exp_labels: {relay: shop, severity: critical}
            exp_annotations:
              summary: "shop: the slot reaches its WAL limit in 1h 30m 0s."
              runbook: docs/operations.md#cdcrelaywalrunningout
          - exp_labels: {relay: lost, severity: critical}
            exp_annotations:
              summary: "lost: the slot reaches its WAL limit in 0s."
              runbook: docs/operations.md#cdcrelaywalrunningout

  - name: retention grows, unlike a busy server's rise and fall or a recovery
    interval: 1m
    input_series:
      - {series: 'cdc_relay_slot_retained_wal_bytes{relay="shop"}', values: 0+268435456x7 2147483648x12 2147483648+268435456x20}
      - {series: 'cdc_relay_slot_retained_wal_bytes{relay="busy"}', values: 0+1e9x7 0+1e9x7 0+1e9x7 0+1e9x7}
      - {series: 'cdc_relay_slot_retained_wal_bytes{relay="recovering"}', values: 9000000000-60000000x40}
    alert_rule_test:
      - {alertname: CDCRelayRetentionGrowing, eval_time: 12m}
      - alertname: CDCRelayRetentionGrowing
        eval_time: 29m
        exp_alerts:
          - exp_labels: {relay: shop, severity: warning}
            exp_annotations:
              summary: "shop: the slot retains more than 2GiB of WAL, and rising."
              runbook: docs/operations.md#cdcrelayretentiongrowing

  - name: dead letters are counted once for two copies
    interval: 1m
    input_series:
      - {series: 'cdc_relay_dead_letters{relay="shop",instance="a"}', values: 0 3 3 0}
      - {series: 'cdc_relay_dead_letters{relay="shop",instance="b"}', values: 0 3 3 0}
      - {series: 'cdc_relay_dead_letters{relay="fine",instance="c"}', values: 0x3}
    alert_rule_test:
      - alertname: CDCRelayDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {relay: shop, severity: warning}
            exp_annotations:
              summary: "shop: 3 parked events hold back their keys."
              runbook: docs/operations.md#cdcrelaydeadletters
      - {alertname: CDCRelayDeadLetters, eval_time: 3m}

  - name: missed heartbeats are judged by each relay's own interval
    interval: 1m
    input_series:
      - {series: 'cdc_relay_heartbeat_age_seconds{relay="shop"}', values: 0+60x2}
      - {series: 'cdc_relay_heartbeat_interval_seconds{relay="shop"}', values: 10x2}
      - {series: 'cdc_relay_heartbeat_age_seconds{relay="slow"}', values: 0+60x2}
      - {series: 'cdc_relay_heartbeat_interval_seconds{relay="slow"}', values: 300x2}
    alert_rule_test:
      - alertname: CDCRelayHeartbeatsMissed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {relay: shop, severity: warning}
            exp_annotations:
              summary: "shop: no heartbeat has come through for 2m 0s."
              runbook: docs/operations.md#cdcrelayheartbeatsmissed
