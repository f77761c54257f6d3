# Every node reports the whole pipeline, so these take max or min across nodes, never the sum.
groups:
  - name: wfarchive
    rules:
      - alert: WfarchiveLagging
        expr: max by (job) (wfarchive_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The archive is {{ $value | humanizeDuration }} behind its source. `wfarchive status` shows the stage."

      - alert: WfarchiveLagUnknown
        expr: count by (job) (up{job=~"wfarchive.*"}) unless count by (job) (wfarchive_lag_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No node can tell how far behind the archive is."

      - alert: WfarchiveSinkBacklog
        expr: sum by (job) (max by (job, partition) (wfarchive_consumer_lag_records)) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records wait in the stream for the sink."

      - alert: WfarchiveHalted
        expr: max by (job, stage) (wfarchive_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} has stopped rather than skip data. `wfarchive status` gives the repair."

      - alert: WfarchiveRetentionClosingIn
        expr: min by (job, log) (wfarchive_retention_headroom_seconds / wfarchive_retention_seconds) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Unread changes have used over half of the {{ $labels.log }} log's retention. Restart the stage, or keep the log longer."

      - alert: WfarchiveNodeDown
        expr: up{job=~"wfarchive.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: WfarchiveServerUnreachable
        expr: archive_health_status{component!="sync"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its {{ $labels.component }}. Run `wfarchive doctor` there."

      - alert: WfarchiveDeadLetters
        expr: max by (job) (wfarchive_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records could not be stored. See `wfarchive dlq list`."

      - alert: WfarchiveDiffersFromSource
        expr: max by (job) (wfarchive_verify_differences) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} differences that verify found are still open. `wfarchive status` gives the repair."

      # WfarchiveWarning speaks up at 30 days.
      - alert: WfarchiveDiskRunningOut
        expr: min by (job, server) (wfarchive_disk_days_left) < 7
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: 'Archiving stops in {{ $value | printf "%.0f" }} days for want of disk space. `wfarchive status` gives the remedy.'

      - alert: WfarchiveBackupOverdue
        expr: max by (job) (wfarchive_troubles{code="backup_overdue"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "There has been no good backup for 36 hours. `wfarchive backup` makes one, or says what is in the way."

      # These two take every trouble that has no alert of its own, codes of later releases included.
      - alert: WfarchiveFailure
        expr: |
          max by (job, stage, code) (wfarchive_troubles{severity="failure", code!~"server_down|verify_differences|rows_lost"})
            unless on (job, stage) wfarchive_halted == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} reports {{ $labels.code }}. `wfarchive status` gives the remedy."

      - alert: WfarchiveWarning
        expr: max by (job, stage, code) (wfarchive_troubles{severity="warning", code!~"lagging|log_headroom|dead_letters|backup_overdue"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} reports {{ $labels.code }}. `wfarchive status` gives the remedy."

      - alert: WfarchiveRequestsFailing
        expr: |
          sum by (job) (rate(wfarchive_http_request_duration_seconds_count{route=~"/api/(group-)?messages/.*", status=~"5.."}[5m]))
            / sum by (job) (rate(wfarchive_http_request_duration_seconds_count{route=~"/api/(group-)?messages/.*"}[5m])) > 0.02
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the apps' requests fail, which they show as the end of history."
