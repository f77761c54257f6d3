package ingest

import (
	"context"
	"slices"
	"time"

	"wfarchive/schema"
)

// maxBuffered bounds the memory of a transaction that has taken only expired rows so far.
const maxBuffered = 100_000

// deletes is what the log remembers of the deletes that it has read.
type deletes struct {
	// purgedBefore follows source_keeps. It may be nil.
	purgedBefore func(time.Time) time.Time
	// summary sums up the current transaction.
	summary *schema.DeleteSummary
	// buffered holds its deletes of expired rows. They are a purge, and are never
	// sent, unless the transaction goes on to take a younger row.
	buffered []func(*pending)
	// purge is the last transaction that deleted, if it was an evident purge.
	purge *schema.DeleteSummary
	// expired holds, by table, the latest unnamed row lost to retention since the last boundary.
	expired map[string]*schema.DeleteSummary
}

// keptFrom returns the lowest mid that the source still meant to keep.
func (d *deletes) keptFrom(deletion Deletion) int64 {
	from := deletion.KeptFrom
	if d.purgedBefore != nil && d.purgedBefore(deletion.At).After(from) {
		from = d.purgedBefore(deletion.At)
	}
	if from.IsZero() {
		return 0
	}
	// Rows are dated in whole seconds, so the bound's own second may go.
	return schema.FirstMid(from.Truncate(time.Second).Add(time.Second))
}

// DeleteBody also keeps the row's image, which is the only copy if the delete
// overtook the backfill. The image ranks below anything copied or logged.
func (l *changeLog) DeleteBody(body *schema.Body, deletion Deletion) error {
	deleted := deletedBody{table: deletion.Table, id: deletion.Age.Row, event: &schema.Body{
		Mid: body.Mid, Version: body.Version, DeletedAt: deletion.At.UnixMilli(),
		ConvType: body.ConvType, ConvTarget: body.ConvTarget, ConvLine: body.ConvLine, Sender: body.Sender,
	}}
	l.count(body.Version, body.Mid, deletion, body.Conversation(), body.Sender)
	err := l.sendDelete(deleted.event.Footprint(), func(p *pending) {
		p.batch.Bodies = append(p.batch.Bodies, deleted.event)
		p.deletedBodies = append(p.deletedBodies, deleted)
	})
	if err != nil {
		return err
	}
	if body.Sender == "" && len(body.Data) == 0 {
		// With no sender or conversation to compare, each such delete is judged alone.
		l.EndTransaction()
		return nil
	}
	body.Version = schema.SavedVersion(deletion.Age)
	return l.PutBody(body)
}

// DeleteDelivery sends the row's image too: a delete that hides nothing reads
// as the row itself.
func (l *changeLog) DeleteDelivery(row *schema.Delivery, deletion Deletion) error {
	row.DeletedAt = deletion.At.UnixMilli()
	if row.NamesOnlyRow() {
		return l.deleteUnnamed(row, deletion)
	}
	l.count(row.Version, row.Mid, deletion, row.Conversation(), row.Owner())
	if l.summary.Expired {
		image := row.CloneVT()
		image.Version, image.DeletedAt = schema.SavedVersion(new(schema.Age)), 0
		if err := l.PutDelivery(image); err != nil {
			return err
		}
	}
	return l.sendDelete(row.Footprint(), func(p *pending) { p.batch.Deliveries = append(p.batch.Deliveries, row) })
}

// deleteUnnamed leaves it to the sink to find the row, unless its id shows that it had expired.
func (l *changeLog) deleteUnnamed(row *schema.Delivery, deletion Deletion) error {
	keptFrom := l.keptFrom(deletion)
	if written := deletion.Age.Written; written == 0 || schema.FirstMid(time.Unix(written, 0)) >= keptFrom {
		row.Summary = &schema.DeleteSummary{Table: deletion.Table, At: row.DeletedAt, Oldest: deletion.Age, KeptFrom: keptFrom}
		return l.PutDelivery(row)
	}
	summary := schema.UncountedDelete(deletion.Table, row.Version, deletion.At)
	summary.Expired, summary.KeptFrom, summary.Newest.Mid = true, keptFrom, keptFrom-1
	l.expired[deletion.Table] = summary
	return nil
}

func (l *changeLog) count(version uint64, mid int64, deletion Deletion, conversation schema.Conversation, person string) {
	if l.summary == nil {
		l.summary = &schema.DeleteSummary{Table: deletion.Table, At: deletion.At.UnixMilli(), Expired: true}
	}
	if keptFrom := l.keptFrom(deletion); mid < keptFrom {
		l.summary.KeptFrom = keptFrom
	} else {
		l.summary.Expired = false
	}
	l.summary.Add(version, mid, conversation, person)
}

// sendDelete follows count.
func (l *changeLog) sendDelete(footprint int, add func(*pending)) error {
	if l.summary.Expired {
		if len(l.buffered) < maxBuffered {
			l.buffered = append(l.buffered, add)
		}
		return nil
	}
	for _, earlier := range l.buffered {
		if err := l.queue.Add(footprint, earlier); err != nil {
			return err
		}
	}
	l.buffered = nil
	return l.queue.Add(footprint, add)
}

func (l *changeLog) EndTransaction() {
	summary := l.summary
	if summary == nil {
		return
	}
	l.summary, l.buffered = nil, nil
	switch {
	case summary.Expired:
	case !summary.Evident():
		l.purge = nil
	case l.purge != nil && summary.At >= l.purge.At && summary.At-l.purge.At <= schema.MaxPurgePause.Milliseconds():
		summary.Continue(l.purge)
		l.purge = summary
	default:
		l.purge = summary
	}
	l.putSummary(summary)
}

// putSummary does not wait for room, because its callers cannot fail. Summaries are
// small, and as a rule follow rows that did wait.
func (l *changeLog) putSummary(summary *schema.DeleteSummary) {
	l.queue.Update(func(p *pending) { p.batch.Summaries = append(p.batch.Summaries, summary) })
}

func (l *changeLog) Emptied(table string, version uint64, at time.Time) {
	l.putSummary(schema.UncountedDelete(table, version, at))
}

func (l *changeLog) Trimmed(table string, version uint64, at time.Time, below int64) {
	summary := schema.UncountedDelete(table, version, at)
	summary.Newest.Mid = below - 1
	l.putSummary(summary)
}

// Duplicating is a source whose tables may hold several rows of one body, as
// MySQL databases from before 2023-12 do.
type Duplicating interface {
	// BodiesLeft returns the rows of a table that have one of the mids and none of the ids.
	// Each Version is its schema.SavedVersion.
	BodiesLeft(ctx context.Context, table string, mids []int64, deletedIDs map[int64]bool) ([]*schema.Body, error)
}

// deletedBody is the delete of one row of a body.
type deletedBody struct {
	table string
	id    int64
	event *schema.Body
}

// keepBodiesLeft turns the delete of one of several rows of a body into a change
// to the newest row that is left. If that row has changed since, the log tells of it later.
func keepBodiesLeft(ctx context.Context, source Duplicating, batch *schema.Batch, deleted []deletedBody) error {
	newest := map[int64]*schema.Body{}
	for _, d := range deleted {
		newest[d.event.Mid] = d.event
	}
	// A recall writes its placeholder straight after the delete, and needs no lookup.
	for _, body := range batch.Bodies {
		if event := newest[body.Mid]; event != nil && body.Version > event.Version {
			delete(newest, body.Mid)
		}
	}
	mids, ids := map[string][]int64{}, map[string]map[int64]bool{}
	for _, d := range deleted {
		if ids[d.table] == nil {
			ids[d.table] = map[int64]bool{}
		}
		ids[d.table][d.id] = true
		if newest[d.event.Mid] == d.event {
			mids[d.table] = append(mids[d.table], d.event.Mid)
		}
	}
	left := map[int64]*schema.Body{}
	for table := range mids {
		bodies, err := source.BodiesLeft(ctx, table, mids[table], ids[table])
		if err != nil {
			return err
		}
		for _, body := range bodies {
			if body.Version > left[body.Mid].GetVersion() {
				left[body.Mid] = body
			}
		}
	}
	batch.Bodies = slices.DeleteFunc(batch.Bodies, func(body *schema.Body) bool { return body.DeletedAt != 0 && left[body.Mid] != nil })
	for mid, body := range left {
		body.Version = newest[mid].Version
		batch.Bodies = append(batch.Bodies, body)
	}
	return nil
}
