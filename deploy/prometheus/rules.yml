# All copies of a relay share the label relay, so each alert fires once for a relay, however many copies run.
groups:
  - name: cdc-relay
    rules:
      - alert: CDCRelayEventsLate
        expr: max by (relay) (cdc_relay_oldest_unpublished_age_seconds) > 30
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.relay }}: an event has waited {{ $value | humanizeDuration }} to reach Kafka."
          runbook: docs/operations.md#cdcrelayeventslate

      # A relay whose copies have all died exports nothing, so it is remembered for a day.
      - alert: CDCRelayNoLeader
        expr: |
          group by (relay) (last_over_time(cdc_relay_build_info[1d]))
            unless group by (relay) (cdc_relay_role{role="leader"} == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.relay }}: no copy is publishing events."
          runbook: docs/operations.md#cdcrelaynoleader

      - alert: CDCRelayHalted
        expr: max by (relay) (cdc_relay_role{role="halted"}) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.relay }}: a copy has halted and needs a person."
          runbook: docs/operations.md#cdcrelayhalted

      - alert: CDCRelayWALRunningOut
        expr: |
          min by (relay) (cdc_relay_slot_wal_left_bytes) == 0
            or min by (relay) (cdc_relay_slot_wal_left_bytes)
              / max by (relay) (deriv(cdc_relay_slot_retained_wal_bytes[10m]) > 0) < 2 * 3600
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.relay }}: the slot reaches its WAL limit in {{ $value | humanizeDuration }}."
          runbook: docs/operations.md#cdcrelaywalrunningout

      # Healthy retention rises and falls within a minute, so it is the floor that counts.
      - alert: CDCRelayRetentionGrowing
        expr: |
          max by (relay) (min_over_time(cdc_relay_slot_retained_wal_bytes[10m])) > 2^30
            and max by (relay) (deriv(cdc_relay_slot_retained_wal_bytes[10m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.relay }}: the slot retains more than {{ $value | humanize1024 }}B of WAL, and rising."
          runbook: docs/operations.md#cdcrelayretentiongrowing

      - alert: CDCRelayDeadLetters
        expr: max by (relay) (cdc_relay_dead_letters) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.relay }}: {{ $value }} parked events hold back their keys."
          runbook: docs/operations.md#cdcrelaydeadletters

      - alert: CDCRelayHeartbeatsMissed
        expr: max by (relay) (cdc_relay_heartbeat_age_seconds > 3 * cdc_relay_heartbeat_interval_seconds + 5)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.relay }}: no heartbeat has come through for {{ $value | humanizeDuration }}."
          runbook: docs/operations.md#cdcrelayheartbeatsmissed
