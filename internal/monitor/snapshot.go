// Package monitor reads how far behind the archive is, and reports one snapshot
// of that to Prometheus, the health probe, the console and the terminal.
package monitor

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/media"
	"wfarchive/internal/recovery"
	"wfarchive/internal/stage"
	"wfarchive/internal/verify"
)

// The names of stages, servers and logs.
const (
	ingestStage = "ingest"
	sinkStage   = "sink"

	sourceServer  = "source"
	streamServer  = "stream"
	archiveServer = "clickhouse"
)

// The states that only another process's stage has, judged by what it leaves behind.
const (
	// Behind is an ingest that is catching up, or not running.
	Behind stage.State = "behind"
	// Stalled is a sink that leaves records waiting.
	Stalled stage.State = "stalled"
	// Idle is a sink that is given nothing, so it may or may not be running.
	Idle stage.State = "idle"
)

// Snapshot is the pipeline at one moment. What could not be read is nil or left
// out, never zero. docs/monitoring.md explains each field.
type Snapshot struct {
	At time.Time `json:"at"`
	// Troubles is empty when all is well. It has a sentence for each of Details.
	Troubles []string        `json:"troubles"`
	Details  []fault.Trouble `json:"troubleDetails"`
	Running  bool            `json:"running"`
	// LagMillis is the age of the oldest commit that may not be archived yet.
	LagMillis  *int64         `json:"lagMs,omitempty"`
	LagRecords *int64         `json:"lagRecords,omitempty"`
	Servers    []Server       `json:"servers"`
	Stages     []Stage        `json:"stages"`
	Partitions []Partition    `json:"partitions"`
	Logs       []Log          `json:"logs"`
	Disks      []disk.Outlook `json:"disks,omitempty"`
	Capacity   *Capacity      `json:"capacity,omitempty"`
	// BackfillLeft is the share of history still to be archived, from 0 to 1.
	BackfillLeft *float64        `json:"backfillLeft,omitempty"`
	DeadLetters  *uint64         `json:"deadLetters,omitempty"`
	Verify       *verify.Summary `json:"verify,omitempty"`
	// OpenDifferences counts what any verify found and none has since seen repaired.
	OpenDifferences *int64           `json:"openDifferences,omitempty"`
	Backups         *recovery.Status `json:"backups,omitempty"`
	// Files is left out for an archive that copies none.
	Files *media.Summary `json:"files,omitempty"`
}

// Server says whether a server that this process uses has answered.
type Server struct {
	Name   string `json:"name"`
	Up     bool   `json:"up"`
	Reason string `json:"reason,omitempty"`
}

// Stage is ingest or the sink.
type Stage struct {
	Name   string      `json:"name"`
	State  stage.State `json:"state"`
	Reason string      `json:"reason,omitempty"`
	// LagMillis is how far the stage's output is behind the source.
	LagMillis *int64 `json:"lagMs,omitempty"`
	// Counts is set for a stage that runs in this process.
	Counts *Counts `json:"counts,omitempty"`

	// halt is set if the state is halted.
	halt *fault.Trouble
}

// Counts are since the process started.
type Counts struct {
	Rows    int64 `json:"rows"`
	Batches int64 `json:"batches"`
	Errors  int64 `json:"errors"`
}

// Partition is one partition of the stream.
type Partition struct {
	ID  int   `json:"partition"`
	End int64 `json:"endOffset"`
	// Next is the first offset that is not archived.
	Next       *int64 `json:"nextOffset,omitempty"`
	LagRecords *int64 `json:"lagRecords,omitempty"`
	LagMillis  *int64 `json:"lagMs,omitempty"`
}

// Log is the source's log or the stream, if it drops old entries.
type Log struct {
	Name            string `json:"name"`
	RetentionMillis int64  `json:"retentionMs"`
	// HeadroomMillis is how long its reader could stand still and lose nothing.
	HeadroomMillis *int64 `json:"headroomMs,omitempty"`
}

// Healthy reports whether nothing needs an operator.
func (s *Snapshot) Healthy() bool { return len(s.Troubles) == 0 }

// SyncLag is the greatest lag that this node knows of. A lone ingest knows only its own.
func (s *Snapshot) SyncLag() *int64 {
	lag := s.LagMillis
	for _, stage := range s.Stages {
		if lag == nil || stage.LagMillis != nil && *stage.LagMillis > *lag {
			lag = stage.LagMillis
		}
	}
	return lag
}

const unknown = "unknown"

// Text lays the snapshot out for a terminal.
func (s *Snapshot) Text() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }

	row("Lag", known(s.LagMillis, span))
	if len(s.Partitions) > 0 {
		row("Waiting", known(s.LagRecords, func(records int64) string { return number(records) + " records" }))
	}
	for _, stage := range s.Stages {
		state := string(stage.State)
		if stage.LagMillis != nil {
			state += ", lag " + span(*stage.LagMillis)
		}
		row(title(stage.Name), state)
	}
	for _, server := range s.Servers {
		row(title(server.Name), s.describe(server))
	}
	for _, d := range s.Disks {
		row("Disk", describeDisk(d))
	}
	if s.Capacity != nil {
		s.Capacity.rows(row)
	}
	row("Backfill", known(s.BackfillLeft, backfill))
	if s.Files != nil {
		row("Files", s.Files.String())
	}
	row("Dead letters", known(s.DeadLetters, func(count uint64) string { return strconv.FormatUint(count, 10) }))
	row("Last verify", s.lastVerify())
	row("Last backup", known(s.Backups, recovery.Status.String))

	if len(s.Partitions) > 0 {
		row()
		row("Partition", "End", "Archived", "Waiting", "Lag")
	}
	for _, p := range s.Partitions {
		row(strconv.Itoa(p.ID), number(p.End), known(p.Next, number), known(p.LagRecords, number), known(p.LagMillis, span))
	}
	if !s.Healthy() {
		row()
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	for _, trouble := range s.Details {
		fmt.Fprintf(&text, "! %s [%s %s]\n", strings.Join(strings.Fields(trouble.String()), " "), trouble.Severity, trouble.Code)
	}
	return text.String()
}

func (s *Snapshot) describe(server Server) string {
	if !server.Up {
		return "down"
	}
	for _, log := range s.Logs {
		if log.Name == server.Name {
			return fmt.Sprintf("up, keeps %s, headroom %s", span(log.RetentionMillis), known(log.HeadroomMillis, span))
		}
	}
	return "up"
}

func (s *Snapshot) lastVerify() string {
	switch v := s.Verify; {
	case v != nil && v.Rows == 0:
		return v.Finished.Local().Format(time.DateTime) + ", compared nothing"
	case v != nil:
		return fmt.Sprintf("%s, %d rows compared, %d differences left", v.Finished.Local().Format(time.DateTime), v.Rows, *s.OpenDifferences)
	case s.DeadLetters == nil:
		return unknown
	default:
		return "never"
	}
}

func known[T any](value *T, show func(T) string) string {
	if value == nil {
		return unknown
	}
	return show(*value)
}

func title(name string) string {
	if name == archiveServer {
		return "ClickHouse"
	}
	return strings.ToUpper(name[:1]) + name[1:]
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func backfill(left float64) string {
	if left == 0 {
		return "done"
	}
	return fmt.Sprintf("%.0f%% copied", math.Floor(100*(1-left)))
}

// span shows a length of time in its largest sensible unit.
func span(millis int64) string {
	length := time.Duration(millis) * time.Millisecond
	value, unit := length.Hours()/24, "days"
	switch size := length.Abs(); {
	case size < 2*time.Minute:
		value, unit = length.Seconds(), "s"
	case size < 2*time.Hour:
		value, unit = length.Minutes(), "min"
	case size < 48*time.Hour:
		value, unit = length.Hours(), "h"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}

func describeDisk(d disk.Outlook) string {
	text := fmt.Sprintf("%s free, reserve %s", archive.Gigabytes(d.Free), archive.Gigabytes(d.Reserve))
	if d.DaysLeft != nil {
		text += fmt.Sprintf(", %.0f days left", *d.DaysLeft)
	}
	if d.Server != "" {
		text += ", on " + d.Server
	}
	return text
}
