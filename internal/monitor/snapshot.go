// Package monitor reads how far behind the archive is, and reports one snapshot
// of that to Prometheus, the health probe, the console and the terminal.
package monitor

import (
	"time"

	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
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
	// BackfillLeft is the share of history still to be archived, from 0 to 1.
	BackfillLeft *float64        `json:"backfillLeft,omitempty"`
	DeadLetters  *uint64         `json:"deadLetters,omitempty"`
	Verify       *verify.Summary `json:"verify,omitempty"`
	// OpenDifferences counts what any verify found and none has since seen repaired.
	OpenDifferences *int64 `json:"openDifferences,omitempty"`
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
