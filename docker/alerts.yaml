# Rules for Prometheus. Change the thresholds, and the names of your nightly channels.
groups:
  - name: wheelyard
    rules:
      - alert: WheelyardDiskFilling
        expr: wheelyard_disk_free_bytes / wheelyard_disk_size_bytes < 0.1
        for: 15m
        annotations:
          summary: "Under a tenth of the disk is free. 'wheelyard usage' shows what takes it."
      - alert: WheelyardClientsWaiting
        expr: wheelyard_connections_waiting > 0
        for: 5m
        annotations:
          summary: "Clients keep waiting for room. Raise work-memory, or add a replica."
      - alert: WheelyardDatabaseDown
        expr: wheelyard_database_up == 0
        for: 2m
        annotations:
          summary: "The database does not answer, so nothing can be published."
      - alert: WheelyardBackupOld
        expr: time() - wheelyard_last_backup_seconds > 2 * 86400
        for: 1h
        annotations:
          summary: "No backup has been made for two days. Run 'wheelyard backup'."
      - alert: WheelyardNightlyMissing
        expr: time() - wheelyard_channel_last_publish_seconds{channel=~"nightly.*"} > 36 * 3600
        for: 15m
        annotations:
          summary: "Nothing has been published to this channel for 36 hours."
      - alert: WheelyardChannelGrowing
        expr: delta(wheelyard_channel_bytes[1d]) > 500e9
        for: 1h
        annotations:
          summary: "This channel grew by over 500 GB in a day. Check its retention."
      - alert: WheelyardTokensExpiring
        expr: wheelyard_tokens_expiring > 0
        for: 1h
        annotations:
          summary: "A service's token ends within 14 days. Run 'wheelyard token list', and rotate it."
      - alert: WheelyardHookFailing
        expr: wheelyard_hooks_failing > 0
        for: 30m
        annotations:
          summary: "A hook takes no deliveries. 'wheelyard hook list' says why."
      - alert: WheelyardUpstreamFailing
        expr: rate(wheelyard_upstream_failures_total[15m]) > 0
        for: 30m
        annotations:
          summary: "An upstream keeps failing, so its pages may be stale."
      - alert: WheelyardAdvisoriesFailing
        expr: wheelyard_advisories_failing == 1
        for: 3h
        annotations:
          summary: "The feed of advisories cannot be read, so new malware is not blocked."
