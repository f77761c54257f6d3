package monitor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/media"
	"wfarchive/internal/recovery"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/internal/verify"
	"wfarchive/internal/web"
	"wfarchive/schema"
	"wfarchive/sink"
)

const (
	// freshFor spares the servers, however many ask.
	freshFor = time.Second
	// ScrapeTimeout is well within the 10 s that Prometheus waits. CommandTimeout allows for connecting as well.
	ScrapeTimeout, CommandTimeout = 3 * time.Second, 8 * time.Second
)

// Stream is what any stream can tell.
type Stream interface {
	stream.Reader
	stream.Inspector
}

// What only some streams can tell.
type (
	expiring interface {
		Retention(ctx context.Context) (time.Duration, error)
	}
	grouped interface {
		Committed(ctx context.Context, archiveID string) ([]int64, error)
	}
)

// Monitor watches what one process can reach. Set only the servers that it uses.
type Monitor struct {
	Archive         *archive.Archive
	Stream          Stream
	SourceRetention func(context.Context) (time.Duration, error)
	// SourceGap, if set, says why the source's log no longer holds a position.
	// It speaks for an ingest that is not running.
	SourceGap func(ctx context.Context, position string) (string, error)
	// Stages are those that run in this process.
	Stages []*stage.Stage
	// Board holds the troubles of this process's jobs.
	Board *stage.Board
	// Timeout bounds a snapshot. A server that takes longer counts as down.
	Timeout time.Duration

	// archiveID outlasts an outage of ClickHouse, to find the group's offsets by.
	archiveID atomic.Pointer[string]

	mu      sync.Mutex
	last    *Snapshot
	takenAt time.Time
}

// WatchSource has the monitor of a command read the source, in place of an ingest.
func (m *Monitor) WatchSource(open func(context.Context) (ingest.Source, error)) {
	m.SourceRetention = func(ctx context.Context) (time.Duration, error) {
		source, err := open(ctx)
		if err != nil {
			return 0, err
		}
		return source.LogRetention(ctx)
	}
	m.SourceGap = func(ctx context.Context, position string) (string, error) {
		source, err := open(ctx)
		if err != nil {
			return "", err
		}
		resumption, err := source.Resume(ctx, position)
		return resumption.Gap, err
	}
}

// Snapshot returns one that is at most a second old. Callers must not change it.
func (m *Monitor) Snapshot() *Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.takenAt) >= freshFor {
		m.last = m.Take(context.Background())
		m.takenAt = time.Now()
	}
	return m.last
}

// Take asks all servers at once, and changes nothing in them.
func (m *Monitor) Take(ctx context.Context) *Snapshot {
	ctx, cancel := context.WithTimeoutCause(ctx, m.Timeout, fmt.Errorf("no answer within %s", m.Timeout))
	defer cancel()
	r := readings{at: time.Now(), local: m.Stages, board: m.Board, checked: make([]answer[[]fault.Trouble], len(checks))}
	var asking sync.WaitGroup
	if m.SourceRetention != nil {
		ask(ctx, &asking, &r.source, m.SourceRetention)
	}
	if m.Archive != nil {
		ask(ctx, &asking, &r.archive, m.readArchive)
		ask(ctx, &asking, &r.disks, func(ctx context.Context) ([]disk.Outlook, error) { return disk.Outlooks(ctx, m.Archive) })
		ask(ctx, &asking, &r.held, func(ctx context.Context) (Capacity, error) { return readCapacity(ctx, m.Archive) })
		for i, c := range checks {
			ask(ctx, &asking, &r.checked[i], func(ctx context.Context) ([]fault.Trouble, error) { return c.find(ctx, m.Archive) })
		}
	}
	if m.Stream != nil {
		ask(ctx, &asking, &r.stream, m.readStream)
		ask(ctx, &asking, &r.checkpoint, m.readCheckpoint)
	}
	if m.Stream != nil && m.Archive != nil {
		ask(ctx, &asking, &r.gap, func(ctx context.Context) (string, error) {
			gap, _, err := sink.Gap(ctx, m.Archive, m.Stream)
			return gap, err
		})
	}
	asking.Wait()
	saved := r.savedCheckpoint()
	gapAllowed := saved.GetPardonedUntil() > saved.GetMark().GetReadThrough()
	if m.SourceGap != nil && r.source.ok && saved.GetMark() != nil && !gapAllowed {
		ask(ctx, &asking, &r.sourceGap, func(ctx context.Context) (string, error) { return m.SourceGap(ctx, saved.Mark.Position) })
		asking.Wait()
	}
	return r.snapshot()
}

// answer holds a value only if ok.
type answer[T any] struct {
	value T
	ok    bool
	err   error
}

// ask gives up when ctx ends, even if the driver does not.
func ask[T any](ctx context.Context, asking *sync.WaitGroup, into *answer[T], read func(context.Context) (T, error)) {
	answered := make(chan answer[T], 1)
	go func() {
		if value, err := read(ctx); err == nil {
			answered <- answer[T]{value: value, ok: true}
		} else {
			answered <- answer[T]{err: err}
		}
	}()
	asking.Go(func() {
		select {
		case *into = <-answered:
		case <-ctx.Done():
			into.err = context.Cause(ctx)
		}
	})
}

type archiveReading struct {
	progress    []archive.Progress
	deadLetters uint64
	verify      verify.Record
	files       *media.Summary
	backups     recovery.Status
	// posted is what the jobs and stages of all processes report.
	posted map[string]fault.Trouble
	// checkpoint is set if there is no stream to keep it.
	checkpoint *schema.Checkpoint
}

func (m *Monitor) readArchive(ctx context.Context) (r archiveReading, err error) {
	if r.progress, err = m.Archive.Progress(ctx); err != nil {
		return r, err
	}
	if r.deadLetters, err = m.Archive.CountDeadLetters(ctx); err != nil {
		return r, err
	}
	if r.verify, err = verify.Load(ctx, m.Archive); err != nil {
		return r, err
	}
	if r.files, err = media.LastSummary(ctx, m.Archive); err != nil {
		return r, err
	}
	if r.backups, err = recovery.LoadStatus(ctx, m.Archive); err != nil {
		return r, err
	}
	if r.posted, err = m.Archive.PostedTroubles(ctx, stage.PostLife); err != nil {
		return r, err
	}
	if m.Stream != nil {
		id, err := m.Archive.ID(ctx)
		if err == nil {
			m.archiveID.Store(&id)
		}
		return r, err
	}
	if archive.Slowest(r.progress).StreamID != sink.DirectStream {
		return r, nil
	}
	r.checkpoint, err = sink.DirectCheckpoint(ctx, m.Archive)
	if _, damaged := errors.AsType[*fault.Halt](err); damaged {
		// That is for ingest to report. ClickHouse did answer.
		return r, nil
	}
	return r, err
}

type streamReading struct {
	stream.Bounds
	retention time.Duration
	committed []int64
}

// readStream needs only the bounds. A login may lack the right to see the rest.
func (m *Monitor) readStream(ctx context.Context) (r streamReading, err error) {
	if r.Bounds, err = m.Stream.Bounds(ctx); err != nil {
		return r, err
	}
	if s, ok := m.Stream.(expiring); ok {
		r.retention, _ = s.Retention(ctx)
	}
	if s, ok := m.Stream.(grouped); ok && m.archiveID.Load() != nil {
		r.committed, _ = s.Committed(ctx, *m.archiveID.Load())
	}
	return r, nil
}

func (m *Monitor) readCheckpoint(ctx context.Context) (*schema.Checkpoint, error) {
	checkpoint, lost, err := m.Stream.PeekCheckpoint(ctx)
	if checkpoint != nil && lost != "" {
		checkpoint.SetHalt(fault.StreamGap.Haltf(fault.RepairCommand, "%s", lost))
	}
	return checkpoint, err
}

// Health is the snapshot as the probes and the admin API take it.
func (m *Monitor) Health() web.Health {
	s := m.Snapshot()
	return web.Health{Troubles: s.Troubles, Running: s.Running, LagMillis: s.SyncLag(), Detail: s}
}
