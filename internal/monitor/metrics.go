package monitor

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/media"
	"wfarchive/internal/stage"
)

const millisPerSecond = 1000

var ownStates = []stage.State{stage.Standby, stage.Active, stage.Retrying, stage.Halted, stage.Stopped}

// Describe names nothing, because which metrics exist depends on what can be read.
func (*Monitor) Describe(chan<- *prometheus.Desc) {}

// Collect exports the snapshot.
func (m *Monitor) Collect(metrics chan<- prometheus.Metric) {
	s, out := m.Snapshot(), exporter(metrics)
	out.seconds("wfarchive_lag_seconds", "Time from a commit in the source to the archive.", s.LagMillis, nil)
	for _, p := range s.Partitions {
		partition := prometheus.Labels{"partition": strconv.Itoa(p.ID)}
		export(out, "wfarchive_consumer_lag_records", "Records in the stream that are not archived yet.", p.LagRecords, partition)
		export(out, "wfarchive_stream_end_offset", "The offset of the stream's next record.", &p.End, partition)
		export(out, "wfarchive_consumer_offset", "The first offset that is not archived yet.", p.Next, partition)
	}
	for _, l := range s.Logs {
		log := prometheus.Labels{"log": l.Name}
		out.seconds("wfarchive_retention_seconds", "How long a log keeps its entries.", &l.RetentionMillis, log)
		out.seconds("wfarchive_retention_headroom_seconds", "Time until a log drops entries that are still unread.", l.HeadroomMillis, log)
	}
	for _, d := range s.Disks {
		out.disk(d)
	}
	if s.Capacity != nil {
		out.capacity(s.Capacity)
	}
	for _, status := range s.Stages {
		out.stage(status)
	}
	export(out, "wfarchive_dead_letters", "Records that could not be stored.", s.DeadLetters, nil)
	export(out, "wfarchive_backfill_left_ratio", "The share of existing history that is still to be archived.", s.BackfillLeft, nil)
	if s.Verify != nil {
		export(out, "wfarchive_verify_timestamp_seconds", "When the last verify finished.", new(s.Verify.Finished.Unix()), nil)
		export(out, "wfarchive_verify_rows", "Rows that the last verify compared.", &s.Verify.Rows, nil)
	}
	export(out, "wfarchive_verify_differences", "Differences that verify found and has not since seen repaired.", s.OpenDifferences, nil)
	if s.Files != nil {
		out.files(s.Files)
	}
	if b := s.Backups; b != nil && b.Last != nil {
		export(out, "wfarchive_backup_timestamp_seconds", "When the last good backup began.", new(b.Last.Began.Unix()), nil)
	}
	out.troubles(s.Details)

	// The names that the original archive server's documented alerts use.
	health := func(component string, well bool) {
		out.flag("archive_health_status", "1 if a component is well.", well, prometheus.Labels{"component": component})
	}
	for _, server := range s.Servers {
		health(server.Name, server.Up)
	}
	health("sync", s.Healthy())
	out.flag("archive_sync_running", "1 while a stage is active in this process, or the archive advances.", s.Running, nil)
	export(out, "archive_sync_lag_ms", "The greatest lag behind the source that this node knows of.", s.SyncLag(), nil)
}

type exporter chan<- prometheus.Metric

func (out exporter) troubles(troubles []fault.Trouble) {
	type kind struct{ code, stage, severity string }
	counts := map[kind]int64{}
	for _, t := range troubles {
		counts[kind{string(t.Code), string(t.Stage), string(t.Severity)}]++
	}
	for k, count := range counts {
		export(out, "wfarchive_troubles", "Troubles of one code. Absent while all is well.", &count,
			prometheus.Labels{"code": k.code, "stage": k.stage, "severity": k.severity})
	}
}

func (out exporter) stage(status Stage) {
	name := prometheus.Labels{"stage": status.Name}
	out.flag("wfarchive_halted", "1 if a stage waits for an operator.", status.State == stage.Halted, name)
	if status.Counts == nil {
		return
	}
	export(out, "wfarchive_stage_rows_total", "Rows that a stage of this process has passed on.", &status.Counts.Rows, name)
	export(out, "wfarchive_stage_batches_total", "Writes that carried those rows.", &status.Counts.Batches, name)
	export(out, "wfarchive_stage_errors_total", "Errors that a stage of this process retried or halted on.", &status.Counts.Errors, name)
	for _, state := range ownStates {
		out.flag("wfarchive_stage_state", "1 for the state that a stage of this process is in.", status.State == state,
			prometheus.Labels{"stage": status.Name, "state": string(state)})
	}
}

func (out exporter) flag(name, help string, set bool, labels prometheus.Labels) {
	value := 0.0
	if set {
		value = 1
	}
	export(out, name, help, &value, labels)
}

func (out exporter) seconds(name, help string, millis *int64, labels prometheus.Labels) {
	if millis != nil {
		export(out, name, help, new(float64(*millis)/millisPerSecond), labels)
	}
}

// export leaves out a value that is unknown.
func export[T int64 | uint64 | float64](out exporter, name, help string, value *T, labels prometheus.Labels) {
	if value == nil {
		return
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, float64(*value))
}

func (out exporter) files(s *media.Summary) {
	for state, count := range s.ByState() {
		export(out, "wfarchive_files", "Files that messages name, by what has become of them.", count, prometheus.Labels{"state": string(state)})
	}
	export(out, "wfarchive_files_kept_bytes", "The size of the kept files, each counted for every message that names it.", &s.KeptBytes, nil)
	export(out, "wfarchive_files_history_left_ratio", "The share of history that is still to be searched for files.", &s.HistoryLeft, nil)
}

func (out exporter) disk(d disk.Outlook) {
	server := prometheus.Labels{"server": d.Server}
	export(out, "wfarchive_disk_size_bytes", "The size of ClickHouse's disk.", &d.Total, server)
	export(out, "wfarchive_disk_free_bytes", "Free space on ClickHouse's disk.", &d.Free, server)
	export(out, "wfarchive_disk_reserve_bytes", "The free space at which archiving stops.", &d.Reserve, server)
	export(out, "wfarchive_disk_days_left", "Days until the disk reaches its reserve. Absent unless it is filling.", d.DaysLeft, server)
}
