package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/sink"
)

const (
	checkpointWait, checkpointPoll = 30 * time.Second, 200 * time.Millisecond
	copyRows                       = 5000
)

// These tables hold nothing but what follows from events: from timeline rows, or from delete summaries.
var (
	ofDeliveries = []string{"timelines", "unplaced", "clears", "clear_candidates"}
	ofSummaries  = []string{"purges", "old_deletes", "departures"}
)

// fromEvents stores the wanted events again that came since a backup, or with none, all that the stream has.
func (m *mender) fromEvents(ctx context.Context, since *entry) error {
	// A MongoDB delete has its verdict once its row is found.
	wantsRows := slices.Contains(ofDeliveries, m.Table) || slices.Contains(ofSummaries, m.Table)
	if m.Table != "bodies" && m.Table != directoryTable && !wantsRows {
		return nil
	}
	g, span := m.gather(), m.span()
	wants := func(mid int64) bool {
		_, named := slices.BinarySearch(m.Mids, mid)
		return named || len(m.Mids) == 0 && span.Contains(mid)
	}
	take := func(batch *schema.Batch) error {
		batch.Resolve()
		if slices.Contains(ofSummaries, m.Table) {
			for _, summary := range batch.Summaries {
				g.count(summary)
				g.batch.Summaries = append(g.batch.Summaries, summary)
			}
		}
		if m.Table == directoryTable {
			for _, entry := range batch.Entries {
				g.count(entry)
			}
			g.batch.Entries = append(g.batch.Entries, batch.Entries...)
			g.batch.CopyEnds = append(g.batch.CopyEnds, batch.CopyEnds...)
		}
		for _, body := range batch.Bodies {
			if m.Table == "bodies" && wants(body.Mid) {
				g.count(body)
				g.batch.Bodies = append(g.batch.Bodies, body)
			}
		}
		for _, row := range batch.Deliveries {
			if wantsRows && (row.NamesOnlyRow() || wants(row.Mid)) {
				g.count(row)
				g.batch.Deliveries = append(g.batch.Deliveries, row)
			}
		}
		m.report.Step("mend_events", "reading again what was archived since the backup")
		if g.bytes < writeBytes {
			return nil
		}
		return m.write(ctx, g, &m.done.Events)
	}
	complete, err := m.reread(ctx, since, take)
	// What was read before a failure is good.
	err = errors.Join(err, m.write(ctx, g, &m.done.Events))
	if wantsRows {
		err = errors.Join(err, pending.ResolveAgain(ctx, m.Archive))
	}
	m.done.replayed = m.done.replayed || err == nil && complete && !m.done.through.IsZero()
	return err
}

// reread is complete if it gave every event that the archive has had since the backup.
func (m *mender) reread(ctx context.Context, since *entry, take func(*schema.Batch) error) (complete bool, err error) {
	now, err := m.Archive.Progress(ctx)
	if err != nil {
		return false, err
	}
	var then []archive.Progress
	fedBy := archive.Slowest(now).StreamID
	if since != nil && archive.Slowest(since.Progress).StreamID == fedBy {
		then = since.Progress
	}
	switch {
	case fedBy == sink.DirectStream && then != nil && m.Source != nil:
		complete, err = m.rereadSource(ctx, since.Checkpoint, take)
		if err == nil && m.Table == "bodies" {
			err = m.copyFiltered(ctx, take)
		}
		// Much of the directory comes by copies, which no log has.
		return complete && m.Table != directoryTable, err
	case fedBy != sink.DirectStream && m.Stream != nil:
		return m.rereadStream(ctx, fedBy, then, take)
	}
	return false, nil
}

func (m *mender) rereadStream(ctx context.Context, id string, positions []archive.Progress, take func(*schema.Batch) error) (complete bool, err error) {
	from, err := m.Stream(ctx)
	if err != nil {
		return false, err
	}
	bounds, err := from.Bounds(ctx)
	if err != nil || bounds.ID != id {
		return false, err
	}
	start := make([]int64, len(bounds.Start))
	for _, p := range positions {
		if int(p.Partition) < len(start) {
			start[p.Partition] = p.NextOffset
		}
	}
	complete = positions != nil
	for i := range start {
		complete = complete && start[i] >= bounds.Start[i] && start[i] <= bounds.End[i]
		start[i] = max(start[i], bounds.Start[i])
	}
	err = stream.ConsumeUntil(ctx, from.Consume, stream.Positions(start), bounds.End, func(record stream.Record) error {
		batch, err := record.Decode()
		if errors.Is(err, schema.ErrNewerFormat) {
			return err
		} else if err != nil {
			// The sink made a dead letter of it.
			return nil
		}
		_, _ = batch.TakeInvalid()
		return take(batch)
	})
	if err != nil {
		return false, fmt.Errorf("read the stream: %w", err)
	}
	return complete, nil
}

// copyFiltered reads the optional tables that hold bodies, since some of those come by copies or by another log.
// They have no version, so a new copy gives the same rows.
func (m *mender) copyFiltered(ctx context.Context, take func(*schema.Batch) error) error {
	checkpoint, err := sink.DirectCheckpoint(ctx, m.Archive)
	if err != nil {
		return err
	}
	for _, table := range checkpoint.GetFollowed() {
		if _, isDirectory := schema.DirectoryTables[table.Name]; isDirectory {
			continue
		}
		source, err := m.optionalSource(ctx)
		for job := (&schema.Copy{Table: table.Name, NextMid: schema.AllMids.From}); err == nil && job.NextMid != schema.AllMids.To; {
			var chunk *schema.Batch
			if chunk, err = source.ReadOptional(ctx, job, copyRows); err == nil {
				err = take(chunk)
			}
		}
		if err != nil {
			return fmt.Errorf("copy %s: %w", table.Name, err)
		}
	}
	return nil
}

func (m *mender) optionalSource(ctx context.Context) (ingest.OptionalSource, error) {
	if m.Directory != nil {
		return m.Directory(ctx)
	}
	source, err := m.Source(ctx)
	if optional, has := source.(ingest.OptionalSource); has || err != nil {
		return optional, err
	}
	return nil, errors.New("WFARCHIVE_DIRECTORY_URL is not set")
}

// awaitCheckpoint reports whether ingest soon saves one.
func awaitCheckpoint(ctx context.Context, a *archive.Archive) (saved bool, err error) {
	first, err := sink.DirectCheckpoint(ctx, a)
	for began := time.Now(); err == nil && !saved && time.Since(began) < checkpointWait && stage.Sleep(ctx, checkpointPoll); {
		var now *schema.Checkpoint
		now, err = sink.DirectCheckpoint(ctx, a)
		saved = !proto.Equal(first, now)
	}
	return saved, cmp.Or(err, ctx.Err())
}

func (m *mender) rereadSource(ctx context.Context, saved []byte, take func(*schema.Batch) error) (complete bool, err error) {
	from := new(schema.Checkpoint)
	if err := from.UnmarshalVT(saved); err != nil || from.Mark == nil {
		return false, err
	}
	// The checkpoint must first pass whatever was stored, and perhaps lost, by now.
	caughtUp, err := awaitCheckpoint(ctx, m.Archive)
	if err != nil {
		return false, err
	}
	stretches, err := sink.StretchesSince(ctx, m.Archive, from)
	if err != nil {
		return false, err
	}
	source, err := m.Source(ctx)
	if err == nil {
		_, err = ingest.Recognise(ctx, source, from.Mark)
	}
	complete = len(stretches) > 0
	for i := 0; i < len(stretches) && err == nil; i++ {
		var exact bool
		exact, err = ingest.Reread(ctx, source, m.KeptFrom, stretches[i].From, stretches[i].Until, func(batch *schema.Batch) error {
			_, _ = batch.TakeInvalid()
			return take(batch)
		})
		complete = complete && exact
	}
	if err != nil {
		return false, fmt.Errorf("read the source's log: %w", err)
	}
	if complete && !caughtUp {
		return false, errors.New("ingest saves no checkpoint, so the last events may not be back")
	}
	return complete, nil
}
