# For promtool. All is well for the first 33 hours, and then everything goes wrong.
rule_files: [../docker/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'wheelyard_disk_free_bytes', values: 50x400 5x400 }
      - { series: 'wheelyard_disk_size_bytes', values: 100x801 }
      - { series: 'wheelyard_connections_waiting', values: 0x400 9x400 }
      - { series: 'wheelyard_database_up', values: 1x400 0x400 }
      - { series: 'wheelyard_last_backup_seconds', values: 0x801 }
      - { series: 'wheelyard_channel_last_publish_seconds{channel="nightly"}', values: 0x801 }
      - { series: 'wheelyard_channel_last_publish_seconds{channel="stable"}', values: 0x801 }
      - { series: 'wheelyard_channel_bytes', values: 0x400 0+9000000000x400 }
      - { series: 'wheelyard_tokens_expiring', values: 0x400 1x400 }
      - { series: 'wheelyard_hooks_failing', values: 0x400 1x400 }
      - { series: 'wheelyard_upstream_failures_total', values: 0x400 0+1x400 }
      - { series: 'wheelyard_advisories_failing', values: 0x400 1x400 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 30h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60h
        exp_samples:
          - { labels: '{alertname="WheelyardDiskFilling"}', value: 1 }
          - { labels: '{alertname="WheelyardClientsWaiting"}', value: 1 }
          - { labels: '{alertname="WheelyardDatabaseDown"}', value: 1 }
          - { labels: '{alertname="WheelyardBackupOld"}', value: 1 }
          - { labels: '{alertname="WheelyardNightlyMissing"}', value: 1 }
          - { labels: '{alertname="WheelyardChannelGrowing"}', value: 1 }
          - { labels: '{alertname="WheelyardTokensExpiring"}', value: 1 }
          - { labels: '{alertname="WheelyardHookFailing"}', value: 1 }
          - { labels: '{alertname="WheelyardUpstreamFailing"}', value: 1 }
          - { labels: '{alertname="WheelyardAdvisoriesFailing"}', value: 1 }
