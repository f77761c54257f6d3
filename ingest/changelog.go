package ingest

import (
	"slices"
	"sync/atomic"
	"time"

	"wfarchive/internal/batching"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// pending is the batch being filled, with the checkpoint that becomes safe to
// save once it is published.
type pending struct {
	batch      *schema.Batch
	checkpoint *schema.Checkpoint
}

// changeLog is the Log that turns a source's changes into events.
type changeLog struct {
	queue         *batching.Queue[pending]
	pardonedUntil int64
	// deleted is set while some delete has no floors after it.
	deleted atomic.Bool
	// reached is set once the source has reported a boundary.
	reached atomic.Bool
	// sweep sums up the current transaction's deletes from one table.
	sweep *schema.Sweep
	// expired sums up the unnamed rows lost to retention since the last boundary.
	expired schema.Uncounted
}

func newChangeLog(saved *schema.Checkpoint) *changeLog {
	log := &changeLog{
		queue:         batching.New(pending{batch: new(schema.Batch), checkpoint: saved.CloneVT()}, batchBytes),
		pardonedUntil: saved.PardonedUntil,
		expired:       schema.Uncounted{},
	}
	// The last session may have ended between a delete and its floors.
	log.deleted.Store(true)
	return log
}

func (l *changeLog) PutBody(body *schema.Body) error {
	return l.queue.Add(body.Footprint(), func(p *pending) { p.batch.Bodies = append(p.batch.Bodies, body) })
}

func (l *changeLog) PutDelivery(row *schema.Delivery) error {
	return l.queue.Add(row.Footprint(), func(p *pending) { p.batch.Deliveries = append(p.batch.Deliveries, row) })
}

// DeleteBody also keeps the row's image, which is the only copy if the delete
// overtook the backfill. The image ranks below anything copied or logged.
func (l *changeLog) DeleteBody(body *schema.Body, deletion Deletion) error {
	l.count(body.Version, deletion, body.Conversation(), body.Sender)
	if !deletion.PastRetention {
		err := l.PutBody(&schema.Body{
			Mid: body.Mid, Version: body.Version, DeletedAt: deletion.At.UnixMilli(),
			ConvType: body.ConvType, ConvTarget: body.ConvTarget, ConvLine: body.ConvLine, Sender: body.Sender,
		})
		if err != nil {
			return err
		}
	}
	if body.Sender == "" && len(body.Data) == 0 {
		return nil
	}
	body.Version = schema.SavedVersion(deletion.Age)
	return l.PutBody(body)
}

// DeleteDelivery sends the row's image too: a delete that hides nothing reads
// as the row itself.
func (l *changeLog) DeleteDelivery(row *schema.Delivery, deletion Deletion) error {
	row.DeletedAt = deletion.At.UnixMilli()
	switch {
	case row.NamesOnlyRow() && !deletion.PastRetention:
		l.deleted.Store(true)
		row.Sweep = &schema.Sweep{Table: deletion.Table, At: row.DeletedAt, Oldest: deletion.Age}
	case row.NamesOnlyRow():
		// There is nothing to save or hide, and one sweep can stand for a burst.
		l.expired.Add(deletion.Table, row.Version, deletion.At, deletion.Age.Written)
		return nil
	default:
		l.count(row.Version, deletion, row.Conversation(), row.Owner())
		if deletion.PastRetention {
			row.Version, row.DeletedAt = schema.SavedVersion(new(schema.Age)), 0
		}
	}
	return l.PutDelivery(row)
}

func (l *changeLog) count(version uint64, deletion Deletion, conversation schema.Conversation, person string) {
	if l.sweep != nil && l.sweep.Table != deletion.Table {
		l.EndTransaction()
	}
	if l.sweep == nil {
		l.sweep = &schema.Sweep{Table: deletion.Table, At: deletion.At.UnixMilli(), Expired: true}
	}
	l.sweep.Expired = l.sweep.Expired && deletion.PastRetention
	l.sweep.Add(version, deletion.Age, conversation, person)
}

func (l *changeLog) EndTransaction() {
	if l.sweep != nil {
		l.putSweep(l.sweep)
		l.sweep = nil
	}
}

// putSweep does not wait for room, because its callers cannot fail. Sweeps are
// small, and as a rule follow rows that did wait.
func (l *changeLog) putSweep(sweep *schema.Sweep) {
	l.queue.Update(func(p *pending) { p.batch.Sweeps = append(p.batch.Sweeps, sweep) })
	l.deleted.Store(true)
}

func (l *changeLog) Emptied(table string, version uint64, at time.Time) {
	l.putSweep(schema.WholeSweep(table, version, at))
}

func (l *changeLog) Filled(table string, version uint64) {
	l.queue.Update(func(p *pending) { addCopy(p.checkpoint, table, version) })
}

func (l *changeLog) Unreadable(table string, version uint64, at time.Time, problem *fault.Halt) error {
	if at.UnixMilli() > l.pardonedUntil {
		return problem
	}
	l.Emptied(table, version, at)
	l.Filled(table, version)
	return nil
}

func (l *changeLog) Reached(position string, version uint64, readThrough time.Time) {
	for _, sweep := range l.expired {
		l.putSweep(sweep)
	}
	l.queue.Update(func(p *pending) {
		// A session that meets the same obstacle again gets no further than the last did.
		if position != p.checkpoint.Mark.Position || readThrough.UnixMilli() > p.checkpoint.Mark.ReadThrough {
			p.checkpoint.SetHalt(nil)
		}
		p.checkpoint.Mark.Position, p.checkpoint.Mark.Version = position, version
		p.checkpoint.Mark.ReadThrough = max(p.checkpoint.Mark.ReadThrough, readThrough.UnixMilli())
	})
	l.reached.Store(true)
	clear(l.expired)
}

// addCopy schedules a copy of one table, or of all, in place of those that it
// makes needless.
func addCopy(checkpoint *schema.Checkpoint, table string, version uint64) {
	covers := func(a, b *schema.Copy) bool { return (a.Table == "" || a.Table == b.Table) && a.Version >= b.Version }
	added := &schema.Copy{Table: table, Version: version, NextMid: schema.AllMids.From}
	if slices.ContainsFunc(checkpoint.Copies, func(c *schema.Copy) bool { return covers(c, added) }) {
		return
	}
	checkpoint.Copies = slices.DeleteFunc(checkpoint.Copies, func(c *schema.Copy) bool { return covers(added, c) })
	checkpoint.Copies = append(checkpoint.Copies, added)
	checkpoint.Mark.CopyLeft = 1
}
