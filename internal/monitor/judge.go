package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
	"wfarchive/sink"
)

// quietLimit is how long a stage may show no progress and still count as
// active. Marks come every second, and a standby takes over in about seven.
const quietLimit = 15 * time.Second

// readings are the servers' answers at one moment.
type readings struct {
	at         time.Time
	local      []*stage.Stage
	source     answer[time.Duration]
	archive    answer[archiveReading]
	stream     answer[streamReading]
	checkpoint answer[*schema.Checkpoint]
	disks      answer[[]disk.Outlook]
	held       answer[Capacity]
	gap        answer[string]
	sourceGap  answer[string]
	board      *stage.Board
	// checked has an answer for each of checks.
	checked []answer[[]fault.Trouble]
}

func (r *readings) snapshot() *Snapshot {
	stored := r.archive.value
	s := &Snapshot{
		At: r.at.UTC(), Troubles: []string{}, Stages: []Stage{}, Logs: []Log{}, Verify: stored.verify.Last,
		Servers:    slices.Concat(r.source.server(sourceServer), r.stream.server(streamServer), r.archive.server(archiveServer)),
		Partitions: r.partitions(),
		Disks:      r.disks.value,
		LagMillis:  r.since(archive.Slowest(stored.progress).ReadThrough),
	}
	if r.archive.ok {
		s.DeadLetters = &stored.deadLetters
		s.Backups = &stored.backups
		s.Files = stored.files
		repairable, lost := stored.verify.Open(schema.AllMids)
		s.OpenDifferences = new(repairable.Count + lost.Count)
	}
	if s.LagMillis != nil {
		s.BackfillLeft = new(0.0)
		for _, p := range stored.progress {
			*s.BackfillLeft = max(*s.BackfillLeft, p.CopyLeft)
		}
	}
	s.LagRecords = totalLag(s.Partitions)

	ingest, sink := r.withLocal(r.withPosted(r.ingest())), r.withLocal(r.withPosted(r.sink(s)))
	for _, status := range []Stage{ingest, sink} {
		if status.State != "" {
			status.Reason = fault.Public(status.Reason)
			s.Stages = append(s.Stages, status)
			s.Running = s.Running || status.Counts != nil && status.State == stage.Active
		}
	}
	s.Running = s.Running || r.advancing()
	s.addLog(sourceServer, r.source.value, ingest.LagMillis)
	// No unread record is older than the last mark read.
	unreadAge := s.LagMillis
	if s.LagRecords != nil && *s.LagRecords == 0 {
		unreadAge = new(int64(0))
	}
	s.addLog(streamServer, r.stream.value.retention, unreadAge)
	s.Details = append([]fault.Trouble{}, r.troubles(s)...)
	s.Capacity = r.capacity(s.Details)
	for _, trouble := range s.Details {
		s.Troubles = append(s.Troubles, trouble.String())
	}
	return s
}

func (a answer[T]) server(name string) []Server {
	switch {
	case a.ok:
		return []Server{{Name: name, Up: true}}
	case a.err != nil:
		return []Server{{Name: name, Reason: fault.Public(a.err.Error())}}
	default:
		return nil
	}
}

// since turns a source time into a lag. Zero means that none was ever reported.
func (r *readings) since(readThrough int64) *int64 {
	if readThrough == 0 {
		return nil
	}
	return new(max(r.at.UnixMilli()-readThrough, 0))
}

// partitions trusts archive_progress. The group's offsets follow it, and stand
// in while ClickHouse does not answer.
func (r *readings) partitions() []Partition {
	log := r.stream.value
	partitions := make([]Partition, len(log.End))
	for i, end := range log.End {
		p := Partition{ID: i, End: end}
		if r.archive.ok {
			p.Next = new(log.Start[i])
		} else if i < len(log.committed) && log.committed[i] >= 0 {
			p.Next = new(log.committed[i])
		}
		for _, saved := range r.archive.value.progress {
			if saved.StreamID == log.ID && int(saved.Partition) == i {
				p.Next, p.LagMillis = new(saved.NextOffset), r.since(saved.ReadThrough)
			}
		}
		if p.Next != nil {
			// The sink may have moved on between the two reads.
			p.LagRecords = new(max(end-*p.Next, 0))
		}
		partitions[i] = p
	}
	return partitions
}

func totalLag(partitions []Partition) *int64 {
	if len(partitions) == 0 {
		return nil
	}
	var total int64
	for _, p := range partitions {
		if p.LagRecords == nil {
			return nil
		}
		total += *p.LagRecords
	}
	return &total
}

func (r *readings) advancing() bool {
	return slices.ContainsFunc(r.archive.value.progress, func(p archive.Progress) bool { return r.at.Sub(p.UpdatedAt) < quietLimit })
}

func (r *readings) savedCheckpoint() *schema.Checkpoint {
	return cmp.Or(r.checkpoint.value, r.archive.value.checkpoint)
}

// ingest judges by the checkpoint. Its state is empty if there is none to read.
func (r *readings) ingest() Stage {
	checkpoint := r.savedCheckpoint()
	status := Stage{Name: ingestStage, LagMillis: r.since(checkpoint.GetMark().GetReadThrough())}
	switch {
	case checkpoint.GetHalt() != "":
		status.setHalt(fault.HaltTrouble(fault.Ingest, checkpoint.Halted()))
	case r.sourceGap.value != "":
		status.setHalt(fault.HaltTrouble(fault.Ingest, fault.SourceGap.Haltf(fault.RepairCommand, "%s", r.sourceGap.value)))
	case status.LagMillis == nil:
	case *status.LagMillis < quietLimit.Milliseconds():
		status.State = stage.Active
	default:
		status.State = Behind
	}
	return status
}

// sink judges by archive_progress and the stream.
func (r *readings) sink(s *Snapshot) Stage {
	status := Stage{Name: sinkStage, LagMillis: s.LagMillis}
	switch {
	case r.gap.value != "":
		status.setHalt(fault.HaltTrouble(fault.Sink, sink.GapHalt(r.gap.value)))
	case !r.archive.ok:
	case r.advancing():
		status.State = stage.Active
	case s.LagRecords != nil && *s.LagRecords > 0:
		status.State = Stalled
	default:
		status.State = Idle
	}
	return status
}

// withPosted takes a halt from the process that met it, which has more to say than its traces.
func (r *readings) withPosted(status Stage) Stage {
	if halt, ok := r.archive.value.posted[status.Name]; ok {
		status.setHalt(&halt)
	}
	// A stage that moves has got past its outage, or the outage is a standby's.
	if outage, ok := r.archive.value.posted[stage.OutageOf(status.Name)]; ok && (status.State == Behind || status.State == Stalled) {
		status.State, status.Reason = stage.Retrying, outage.Message
	}
	return status
}

func (s *Stage) setHalt(halt *fault.Trouble) {
	s.State, s.halt = stage.Halted, halt
	s.Reason = strings.TrimPrefix(halt.String(), s.Name+" is halted: ")
}

// withLocal prefers a stage's own word, if it runs in this process.
func (r *readings) withLocal(status Stage) Stage {
	for _, own := range r.local {
		if own.Name != status.Name {
			continue
		}
		status.Counts = &Counts{Rows: own.Rows.Load(), Batches: own.Batches.Load(), Errors: own.Failures.Load()}
		reported := own.Status()
		// A standby does not speak for the halted member that leads.
		if reported.State != stage.Standby || status.halt == nil {
			status.State, status.Reason, status.halt = reported.State, reported.Reason, reported.Halt
		}
		if status.LagMillis == nil && reported.State != stage.Standby {
			status.LagMillis = r.since(own.ReadThrough.Load())
		}
	}
	return status
}

func (s *Snapshot) addLog(name string, retention time.Duration, unreadAge *int64) {
	if retention == 0 {
		return
	}
	log := Log{Name: name, RetentionMillis: retention.Milliseconds()}
	if unreadAge != nil {
		log.HeadroomMillis = new(log.RetentionMillis - *unreadAge)
	}
	s.Logs = append(s.Logs, log)
}
