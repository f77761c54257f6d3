# A check with no exp_alerts means that the alert must be silent then.
rule_files: [alerts.yml]

tests:
  - name: a lasting lag fires once for all nodes, and a spike does not
    interval: 1m
    input_series:
      - {series: 'wfarchive_lag_seconds{job="wfarchive", instance="query"}', values: 2 90 2 2 62+60x5}
      - {series: 'wfarchive_lag_seconds{job="wfarchive", instance="ingest"}', values: 2 90 2 2 60+60x5}
    alert_rule_test:
      - {alertname: WfarchiveLagging, eval_time: 5m}
      - alertname: WfarchiveLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical}
            exp_annotations:
              summary: "The archive is 3m 2s behind its source. `wfarchive status` shows the stage."

  - name: a lag that nobody reports
    interval: 1m
    input_series:
      - {series: 'up{job="wfarchive", instance="query"}', values: 1+0x20}
      - {series: 'wfarchive_lag_seconds{job="wfarchive", instance="query"}', values: 2+0x6 stale}
    alert_rule_test:
      - {alertname: WfarchiveLagUnknown, eval_time: 11m}
      - alertname: WfarchiveLagUnknown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical}
            exp_annotations:
              summary: "No node can tell how far behind the archive is."

  - name: partitions add up and nodes do not
    interval: 1m
    input_series:
      - {series: 'wfarchive_consumer_lag_records{job="wfarchive", instance="query", partition="0"}', values: 4000+0x11 6000+0x12}
      - {series: 'wfarchive_consumer_lag_records{job="wfarchive", instance="query", partition="1"}', values: 4000+0x11 6000+0x12}
      - {series: 'wfarchive_consumer_lag_records{job="wfarchive", instance="ingest", partition="0"}', values: 4000+0x11 6000+0x12}
      - {series: 'wfarchive_consumer_lag_records{job="wfarchive", instance="ingest", partition="1"}', values: 4000+0x11 6000+0x12}
    alert_rule_test:
      - {alertname: WfarchiveSinkBacklog, eval_time: 11m}
      - alertname: WfarchiveSinkBacklog
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: warning}
            exp_annotations:
              summary: "12000 records wait in the stream for the sink."

  - name: a halt names its stage
    interval: 1m
    input_series:
      - {series: 'wfarchive_halted{job="wfarchive", instance="query", stage="ingest"}', values: 0 0 1 1}
      - {series: 'wfarchive_halted{job="wfarchive", instance="query", stage="sink"}', values: 0+0x3}
    alert_rule_test:
      - {alertname: WfarchiveHalted, eval_time: 1m}
      - alertname: WfarchiveHalted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical, stage: ingest}
            exp_annotations:
              summary: "ingest has stopped rather than skip data. `wfarchive status` gives the repair."

  - name: half of the retention is used
    interval: 1m
    input_series:
      - {series: 'wfarchive_retention_seconds{job="wfarchive", instance="ingest", log="source"}', values: 1000+0x15}
      - {series: 'wfarchive_retention_headroom_seconds{job="wfarchive", instance="ingest", log="source"}', values: 990-60x15}
    alert_rule_test:
      - {alertname: WfarchiveRetentionClosingIn, eval_time: 13m}
      - alertname: WfarchiveRetentionClosingIn
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical, log: source}
            exp_annotations:
              summary: "Unread changes have used over half of the source log's retention. Restart the stage, or keep the log longer."

  - name: a node stays down, and a restart passes
    interval: 1m
    input_series:
      - {series: 'up{job="wfarchive", instance="sink"}', values: 1 0 1 0 0 0}
      - {series: 'up{job="wfarchive", instance="query"}', values: 1+0x5}
    alert_rule_test:
      - {alertname: WfarchiveNodeDown, eval_time: 2m}
      - alertname: WfarchiveNodeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: warning, instance: sink}
            exp_annotations:
              summary: "sink does not answer."

  - name: a server is unreachable
    interval: 1m
    input_series:
      - {series: 'archive_health_status{job="wfarchive", instance="sink", component="clickhouse"}', values: 1 1 1 0 0 0}
      - {series: 'archive_health_status{job="wfarchive", instance="sink", component="sync"}', values: 0+0x5}
    alert_rule_test:
      - {alertname: WfarchiveServerUnreachable, eval_time: 2m}
      - alertname: WfarchiveServerUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical, instance: sink, component: clickhouse}
            exp_annotations:
              summary: "sink cannot reach its clickhouse. Run `wfarchive doctor` there."

  - name: dead letters
    interval: 1m
    input_series:
      - {series: 'wfarchive_dead_letters{job="wfarchive", instance="query"}', values: 0 3}
      - {series: 'wfarchive_dead_letters{job="wfarchive", instance="sink"}', values: 0 3}
    alert_rule_test:
      - {alertname: WfarchiveDeadLetters, eval_time: 0m}
      - alertname: WfarchiveDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: warning}
            exp_annotations:
              summary: "3 records could not be stored. See `wfarchive dlq list`."

  - name: differences
    interval: 1m
    input_series:
      - {series: 'wfarchive_verify_differences{job="wfarchive", instance="query"}', values: 0 7}
    alert_rule_test:
      - {alertname: WfarchiveDiffersFromSource, eval_time: 0m}
      - alertname: WfarchiveDiffersFromSource
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical}
            exp_annotations:
              summary: "7 differences that verify found are still open. `wfarchive status` gives the repair."

  - name: any other trouble fires once, and one with its own alert does not
    interval: 1m
    input_series:
      - {series: 'wfarchive_troubles{job="wfarchive", instance="query", stage="clickhouse", code="new", severity="failure"}', values: 1+0x6}
      - {series: 'wfarchive_troubles{job="wfarchive", instance="sink", stage="clickhouse", code="new", severity="failure"}', values: 1+0x6}
      - {series: 'wfarchive_troubles{job="wfarchive", instance="query", stage="ingest", code="source_gap", severity="failure"}', values: 1+0x6}
      - {series: 'wfarchive_halted{job="wfarchive", instance="query", stage="ingest"}', values: 1+0x6}
      - {series: 'wfarchive_troubles{job="wfarchive", instance="query", stage="sink", code="job_failing", severity="warning"}', values: 2+0x6}
      - {series: 'wfarchive_troubles{job="wfarchive", instance="query", stage="sink", code="dead_letters", severity="warning"}', values: 1+0x6}
    alert_rule_test:
      - alertname: WfarchiveFailure
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical, stage: clickhouse, code: new}
            exp_annotations:
              summary: "clickhouse reports new. `wfarchive status` gives the remedy."
      - {alertname: WfarchiveWarning, eval_time: 4m}
      - alertname: WfarchiveWarning
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: warning, stage: sink, code: job_failing}
            exp_annotations:
              summary: "sink reports job_failing. `wfarchive status` gives the remedy."

  - name: failing requests, which probes do not dilute
    interval: 1m
    input_series:
      - {series: 'wfarchive_http_request_duration_seconds_count{job="wfarchive", route="/api/messages/fetch", status="200"}', values: 0+90x25}
      - {series: 'wfarchive_http_request_duration_seconds_count{job="wfarchive", route="/api/messages/fetch", status="503"}', values: 0+0x9 10+10x15}
      - {series: 'wfarchive_http_request_duration_seconds_count{job="wfarchive", route="/api/health/ready", status="200"}', values: 0+9000x25}
    alert_rule_test:
      - {alertname: WfarchiveRequestsFailing, eval_time: 9m}
      - alertname: WfarchiveRequestsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical}
            exp_annotations:
              summary: "10% of the apps' requests fail, which they show as the end of history."

  - name: an overdue backup, which is told once
    interval: 1m
    input_series:
      - {series: 'wfarchive_troubles{job="wfarchive", code="backup_overdue", stage="sink", severity="warning"}', values: 1x10}
    alert_rule_test:
      - {alertname: WfarchiveWarning, eval_time: 6m}
      - alertname: WfarchiveBackupOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: wfarchive, severity: critical}
            exp_annotations:
              summary: "There has been no good backup for 36 hours. `wfarchive backup` makes one, or says what is in the way."

  - name: a disk that runs out, on one server of two
    interval: 1m
    input_series:
      - {series: 'wfarchive_disk_days_left{job="wfarchive", server="ch1:9000"}', values: 90x60}
      - {series: 'wfarchive_disk_days_left{job="wfarchive", server="ch2:9000"}', values: 20x9 3x4 20x9 5x30}
    alert_rule_test:
      - {alertname: WfarchiveDiskRunningOut, eval_time: 14m}
      - {alertname: WfarchiveDiskRunningOut, eval_time: 30m}
      - alertname: WfarchiveDiskRunningOut
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: wfarchive, server: "ch2:9000", severity: critical}
            exp_annotations:
              summary: "Archiving stops in 5 days for want of disk space. `wfarchive status` gives the remedy."
