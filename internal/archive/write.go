package archive

import (
	"context"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A Writer is full once ClickHouse, or the Writer itself, holds this much for it.
const (
	maxSentBytes     = 64 << 20
	maxBufferedBytes = 8 << 20
)

// Write stores a batch of valid events durably. Writing events again, late or
// out of order gives the same archive. What the ledger has removed is left out.
func (a *Archive) Write(ctx context.Context, batch *schema.Batch) error {
	w := a.NewWriter(ctx)
	defer w.Close()
	if err := w.Add(batch); err != nil {
		return err
	}
	return w.Commit()
}

// Writer does a Write in several batches. ClickHouse gathers their rows, so a
// backlog makes large parts, which need few merges, out of little memory here.
type Writer struct {
	archive *Archive
	ctx     context.Context
	cancel  context.CancelFunc

	// rules is nil until the first event.
	rules    *gateRules
	wantPass bool

	bodies    *clickhouse.Insertion[*schema.Body]
	timelines *clickhouse.Insertion[*schema.Delivery]
	touched   touched
	deleted   ClearCandidates
	// buffered is the pending rows and the delete summaries, which are written at the end.
	buffered                 schema.Batch
	sentBytes, bufferedBytes int
}

// NewWriter returns a Writer, which must be closed. After an error it is good for nothing else.
func (a *Archive) NewWriter(ctx context.Context) *Writer {
	ctx, cancel := context.WithTimeout(ctx, clickhouse.InsertTimeout)
	return &Writer{
		archive: a, ctx: ctx, cancel: cancel, deleted: ClearCandidates{},
		bodies:    clickhouse.NewInsertion(a, "bodies", BodyColumns...),
		timelines: clickhouse.NewInsertion(a, "timelines", timelineColumns(convHashes())...),
	}
}

// Add takes a batch, which counts as stored only after Commit.
func (w *Writer) Add(batch *schema.Batch) (err error) {
	if batch.Empty() {
		return nil
	}
	if w.rules == nil {
		if err := w.archive.checkRoom(w.ctx); err != nil {
			return err
		}
		if w.rules, err = w.archive.currentRules(w.ctx); err != nil {
			return err
		}
	}
	batch.Resolve()
	kept, wantPass, err := w.archive.dropRemoved(w.ctx, w.rules, batch)
	if err != nil {
		return err
	}
	buffered := kept.WithRows(nil, nil)
	resolved := make([]*schema.Delivery, 0, len(kept.Deliveries))
	for _, row := range kept.Deliveries {
		if row.Resolved() {
			resolved = append(resolved, row)
		} else {
			buffered.Deliveries = append(buffered.Deliveries, row)
		}
	}
	w.buffered.Append(buffered)
	w.wantPass = w.wantPass || wantPass
	w.sentBytes += kept.Footprint()
	w.bufferedBytes += buffered.Footprint()
	w.touched.add(kept.Bodies, resolved)
	w.deleted.Add(resolved...)
	if err := w.bodies.Add(indexing(w.ctx, len(kept.Bodies)), kept.Bodies); err != nil {
		return err
	}
	return w.timelines.Add(w.ctx, resolved)
}

// Full reports whether it is time to commit.
func (w *Writer) Full() bool {
	return w.sentBytes >= maxSentBytes || w.bufferedBytes >= maxBufferedBytes
}

// Commit returns nil once all that was added is durable.
func (w *Writer) Commit() error {
	if w.rules == nil {
		return nil
	}
	// Verdicts go first, so that a purge's rows are hidden as briefly as can be.
	if err := w.archive.Judge(w.ctx, w.buffered.Summaries); err != nil {
		return err
	}
	var inserts errgroup.Group
	inserts.Go(w.bodies.Finish)
	inserts.Go(w.timelines.Finish)
	inserts.Go(func() error { return w.archive.addPending(w.ctx, w.buffered.Deliveries) })
	if err := inserts.Wait(); err != nil {
		return err
	}
	if err := w.archive.announceTouched(w.ctx, &w.touched); err != nil {
		return err
	}
	if err := w.archive.AddClearCandidates(w.ctx, w.deleted); err != nil {
		return err
	}
	return w.archive.afterWrite(w.ctx, w.rules, w.wantPass)
}

// Close gives up whatever was not committed. Some of it may be stored all the same.
func (w *Writer) Close() {
	w.bodies.Abandon()
	w.timelines.Abandon()
	w.cancel()
}

// indexing leaves search indexes to a part's first merge, which spares the sink
// their files. An import's large batch may never be merged, and is slow to scan.
func indexing(ctx context.Context, bodies int) context.Context {
	const small = 50_000
	if bodies > small {
		return ctx
	}
	return clickhouse.WithSettings(ctx, clickhouse.Settings{"exclude_materialize_skip_indexes_on_insert": "by_pair,by_character"})
}
