package archive

import (
	"context"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A Writer is full once ClickHouse, or the Writer itself, holds this much for it.
const (
	maxSentBytes = 64 << 20
	maxHeldBytes = 8 << 20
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
	rules *rules
	sweep bool

	bodies    *clickhouse.Insertion[*schema.Body]
	timelines *clickhouse.Insertion[*schema.Delivery]
	touched   touched
	deleted   ClearCandidates
	// held is the unplaced rows and the sweeps, which are written at the end.
	held                 schema.Batch
	sentBytes, heldBytes int
}

// NewWriter returns a Writer, which must be closed. After an error it is good for nothing else.
func (a *Archive) NewWriter(ctx context.Context) *Writer {
	ctx, cancel := context.WithTimeout(ctx, clickhouse.InsertTimeout)
	return &Writer{
		archive: a, ctx: ctx, cancel: cancel, deleted: ClearCandidates{},
		bodies:    clickhouse.NewInsertion(a, "bodies", bodyColumns...),
		timelines: clickhouse.NewInsertion(a, "timelines", timelineColumns(homeHashes())...),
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
	admitted, sweep, err := w.archive.admit(w.ctx, w.rules, batch)
	if err != nil {
		return err
	}
	held := admitted.WithRows(nil, nil)
	placed := make([]*schema.Delivery, 0, len(admitted.Deliveries))
	for _, row := range admitted.Deliveries {
		if row.Resolved() {
			placed = append(placed, row)
		} else {
			held.Deliveries = append(held.Deliveries, row)
		}
	}
	w.held.Append(held)
	w.sweep, w.sentBytes, w.heldBytes = w.sweep || sweep, w.sentBytes+admitted.Footprint(), w.heldBytes+held.Footprint()
	w.touched.add(admitted.Bodies, placed)
	w.deleted.Add(placed...)
	if err := w.bodies.Add(indexing(w.ctx, len(admitted.Bodies)), admitted.Bodies); err != nil {
		return err
	}
	return w.timelines.Add(w.ctx, placed)
}

// Full reports whether it is time to commit.
func (w *Writer) Full() bool { return w.sentBytes >= maxSentBytes || w.heldBytes >= maxHeldBytes }

// Commit returns nil once all that was added is durable.
func (w *Writer) Commit() error {
	if w.rules == nil {
		return nil
	}
	// Verdicts go first, so that a purge's rows are hidden as briefly as can be.
	if err := w.archive.Judge(w.ctx, w.held.Summaries); err != nil {
		return err
	}
	var inserts errgroup.Group
	inserts.Go(w.bodies.Finish)
	inserts.Go(w.timelines.Finish)
	inserts.Go(func() error { return w.archive.writeUnplaced(w.ctx, w.held.Deliveries, false) })
	if err := inserts.Wait(); err != nil {
		return err
	}
	if err := w.archive.announceTouched(w.ctx, &w.touched); err != nil {
		return err
	}
	if err := w.archive.AddClearCandidates(w.ctx, w.deleted); err != nil {
		return err
	}
	return w.archive.obeyed(w.ctx, w.rules, w.sweep)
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

var bodyColumns = []clickhouse.Column[*schema.Body]{
	clickhouse.Col("conv", func(b *schema.Body) uint64 { return b.Conversation().Hash() }),
	clickhouse.Col("mid", (*schema.Body).GetMid),
	clickhouse.Col("version", (*schema.Body).GetVersion),
	clickhouse.Col("deleted_at", (*schema.Body).GetDeletedAt),
	clickhouse.Col("conv_type", (*schema.Body).GetConvType),
	clickhouse.Col("conv_target", (*schema.Body).GetConvTarget),
	clickhouse.Col("conv_line", (*schema.Body).GetConvLine),
	clickhouse.Col("sender", (*schema.Body).GetSender),
	clickhouse.Col("recipient", (*schema.Body).GetRecipient),
	clickhouse.Col("content_type", (*schema.Body).GetContentType),
	clickhouse.Col("expire_seconds", (*schema.Body).GetExpireSeconds),
	clickhouse.Col("data", (*schema.Body).GetData),
	clickhouse.Col("searchable_key", (*schema.Body).GetSearchableKey),
	clickhouse.Col("folded_key", func(b *schema.Body) string { return schema.Fold(b.SearchableKey) }),
}

// homeHashes hashes a conversation once for each run of its rows.
func homeHashes() func(*schema.Delivery) uint64 {
	var last schema.Conversation
	hash := last.Hash()
	return func(row *schema.Delivery) uint64 {
		if home := row.Conversation(); home != last {
			last, hash = home, home.Hash()
		}
		return hash
	}
}

func timelineColumns(conv func(*schema.Delivery) uint64) []clickhouse.Column[*schema.Delivery] {
	return []clickhouse.Column[*schema.Delivery]{
		clickhouse.Col("user_id", (*schema.Delivery).GetUser),
		clickhouse.Col("conv_type", (*schema.Delivery).GetConvType),
		clickhouse.Col("conv_target", (*schema.Delivery).GetShownTarget),
		clickhouse.Col("conv_line", (*schema.Delivery).GetConvLine),
		clickhouse.Col("mid", (*schema.Delivery).GetMid),
		clickhouse.Col("placeholder", func(d *schema.Delivery) bool { return schema.IsPlaceholder(d.ContentType) }),
		clickhouse.Col("version", (*schema.Delivery).GetVersion),
		clickhouse.Col("deleted_at", (*schema.Delivery).GetDeletedAt),
		clickhouse.Col("conv", conv),
		clickhouse.Col("directed", (*schema.Delivery).GetDirected),
		clickhouse.Col("row_ref", (*schema.Delivery).GetRowRef),
	}
}
