# Alert rules for Prometheus. Name this file under `rule_files`.
# Every router reports the same figures about the lake, so those are taken with max().
groups:
  - name: tidegate
    rules:
      - alert: TidegateAbsent
        expr: absent(tidegate_state_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No tidegate answers scrapes."
      - alert: TidegateStateStoreDown
        expr: tidegate_state_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read its state store."
      - alert: TidegateCatalogDown
        expr: tidegate_catalogs_down > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot list a catalog."
      - alert: TidegateEngineDown
        expr: tidegate_engine_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the engine {{ $labels.engine }}."
      - alert: TidegateQueriesFailing
        expr: sum(rate(tidegate_queries_total{outcome="failed"}[5m])) / sum(rate(tidegate_queries_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of statements fail for reasons other than their SQL."
      - alert: TidegateQueueing
        expr: histogram_quantile(0.95, sum by (group, le) (rate(tidegate_query_queued_seconds_bucket[5m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Statements of the group {{ $labels.group }} wait over 5 seconds for a slot."
      - alert: TidegateTablesCritical
        expr: max by (health) (tidegate_tables{health=~"critical|unreadable"}) > 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} tables are {{ $labels.health }}."
      - alert: TidegateMaintenanceFailing
        expr: max by (operation) (increase(tidegate_events_total{outcome="failed"}[1h])) > 2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The operation {{ $labels.operation }} keeps failing."
      - alert: TidegateMaintenancePaused
        expr: max(tidegate_maintenance_paused) == 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "Maintenance has been paused for a day."
