package archive

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive/receipt"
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
	// buffered is all but bodies and resolved timeline rows. It is written at the end.
	buffered                 schema.Batch
	sentBytes, bufferedBytes int
	hasBodies                bool
}

// NewWriter returns a Writer, which must be closed. After an error it is good for nothing else.
func (a *Archive) NewWriter(ctx context.Context) *Writer {
	ctx, cancel := context.WithTimeout(ctx, clickhouse.InsertTimeout)
	shared := oneWitness{a, a.Witness()}
	return &Writer{
		archive: a, ctx: ctx, cancel: cancel, deleted: ClearCandidates{},
		bodies:    clickhouse.NewInsertion(shared, "bodies", BodyColumns...),
		timelines: clickhouse.NewInsertion(shared, "timelines", timelineColumns(convHashes())...),
	}
}

// oneWitness lets a Writer's two inserts share a receipt.
type oneWitness struct {
	clickhouse.Conn
	witness clickhouse.Witness
}

func (o oneWitness) Witness() clickhouse.Witness { return o.witness }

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
	w.hasBodies = w.hasBodies || len(kept.Bodies) > 0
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
	inserts.Go(func() error { return w.bodies.Finish(w.ctx) })
	inserts.Go(func() error { return w.timelines.Finish(w.ctx) })
	inserts.Go(func() error { return w.archive.addPending(w.ctx, w.buffered.Deliveries) })
	inserts.Go(func() error { return w.archive.storeDirectory(w.ctx, &w.buffered) })
	if err := inserts.Wait(); err != nil {
		return err
	}
	if w.hasBodies {
		w.archive.Activity.BodyWrites.Add(1)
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

// WatchPending has watch called, in place of any earlier one, after each write of pending rows.
func (a *Archive) WatchPending(watch func([]*schema.Delivery)) { a.pendingWatcher.Store(&watch) }

func (a *Archive) addPending(ctx context.Context, rows []*schema.Delivery) error {
	err := a.insertPending(ctx, rows, false)
	// An insert that failed may have stored them all the same.
	if watch := a.pendingWatcher.Load(); watch != nil && len(rows) > 0 {
		(*watch)(rows)
	}
	return err
}

// MarkResolved ends the wait of pending rows, once all that follows from them is stored.
func (a *Archive) MarkResolved(ctx context.Context, rows []*schema.Delivery) error {
	return a.insertPending(ctx, rows, true)
}

func (a *Archive) insertPending(ctx context.Context, rows []*schema.Delivery, resolved bool) error {
	return clickhouse.Insert(ctx, a, "unplaced", rows,
		clickhouse.Col("mid", (*schema.Delivery).GetMid),
		clickhouse.Col("user_id", (*schema.Delivery).GetUser),
		clickhouse.Col("version", (*schema.Delivery).GetVersion),
		clickhouse.Col("event", encoded[*schema.Delivery]),
		clickhouse.Col("tag", func(row *schema.Delivery) uint64 { return a.Receipts.Tag(ctx, encoded(row)) }),
		clickhouse.Col("settled", func(*schema.Delivery) bool { return resolved }))
}

// TagPending vouches for the rows that wait, as they are, when sealing begins.
func (a *Archive) TagPending(ctx context.Context) error {
	const pageRows = 50_000
	var page []*schema.Delivery
	err := a.Each(ctx, ScanPending(func(row *schema.Delivery, _ []byte) error {
		if page = append(page, row); len(page) < pageRows {
			return nil
		}
		defer func() { page = nil }()
		return a.insertPending(ctx, page, false)
	}), "SELECT event FROM unplaced FINAL WHERE NOT settled")
	if err != nil {
		return err
	}
	return a.insertPending(ctx, page, false)
}

// ScanPending makes a scan for the column event of the table unplaced, which holds the pending rows. Any further columns go into extra.
func ScanPending(visit func(row *schema.Delivery, event []byte) error, extra ...any) func(clickhouse.Rows) error {
	return func(result clickhouse.Rows) error {
		var event []byte
		if err := result.Scan(append([]any{&event}, extra...)...); err != nil {
			return err
		}
		row := new(schema.Delivery)
		if err := row.UnmarshalVT(event); err != nil {
			return err
		}
		return visit(row, event)
	}
}

// StoreResolved adds rows to timelines, each with the hash of its body's conversation, and judges their deletes.
func (a *Archive) StoreResolved(ctx context.Context, convs map[*schema.Delivery]uint64, summaries []*schema.DeleteSummary) error {
	rows := slices.Collect(maps.Keys(convs))
	// A row that was read while an erasure rewrote its part must not be stored anew.
	return a.withRules(ctx, func(r *gateRules) (bool, error) {
		kept, wantPass, err := a.dropRemoved(ctx, r, &schema.Batch{Deliveries: rows})
		if err != nil {
			return false, err
		}
		if err := clickhouse.Insert(ctx, a, "timelines", kept.Deliveries, timelineColumns(func(row *schema.Delivery) uint64 { return convs[row] })...); err != nil {
			return false, err
		}
		if err := a.Judge(ctx, summaries); err != nil {
			return false, err
		}
		var changed touched
		changed.add(nil, kept.Deliveries)
		if err := a.announceTouched(ctx, &changed); err != nil {
			return false, err
		}
		deleted := ClearCandidates{}
		deleted.Add(kept.Deliveries...)
		if err := a.AddClearCandidates(ctx, deleted); err != nil {
			return false, err
		}
		return wantPass || kept.Rows() < len(rows), nil
	})
}

// StoreFiled adds stored bodies again, now with their conversation.
func (a *Archive) StoreFiled(ctx context.Context, bodies []*schema.Body) error {
	// A body that was read while an erasure rewrote its part must not be stored anew.
	return a.withRules(ctx, func(r *gateRules) (bool, error) {
		kept, wantPass, err := a.dropRemoved(ctx, r, &schema.Batch{Bodies: bodies})
		if err != nil {
			return false, err
		}
		return wantPass, clickhouse.Insert(ctx, a, "bodies", kept.Bodies, BodyColumns...)
	})
}

// DeleteMessages lawfully deletes the rows of some messages, at least one, that meet a condition.
func (a *Archive) DeleteMessages(ctx context.Context, table string, mids []int64, condition string, args ...any) error {
	condition = "mid IN " + clickhouse.List(mids, clickhouse.Number) + " AND " + condition
	return a.Receipts.Removing(ctx, table, receipt.Span{First: slices.Min(mids), Last: slices.Max(mids)},
		func() error { return a.Mutate(ctx, table, "DELETE WHERE "+condition, args...) }, condition, args...)
}
