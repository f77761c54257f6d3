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
	// deletedBodies says which row each of the batch's body deletes took.
	deletedBodies []deletedBody
	// copyingOptional keeps the mark from saying that all is copied.
	copyingOptional bool
}

// snapshot returns the checkpoint as it stands.
func (p *pending) snapshot() *schema.Checkpoint {
	checkpoint := p.checkpoint.CloneVT()
	if len(checkpoint.Copies) == 0 {
		checkpoint.Mark.CopyLeft = 0
		if p.copyingOptional {
			checkpoint.Mark.CopyLeft = lastShare
		}
	}
	return checkpoint
}

// changeLog is the Log that turns a source's changes into events.
type changeLog struct {
	queue           *batching.Queue[pending]
	gapAllowedUntil int64
	// reached is set once the source has reported a boundary.
	reached atomic.Bool
	deletes
}

func newChangeLog(saved *schema.Checkpoint, purgedBefore func(time.Time) time.Time) *changeLog {
	return &changeLog{
		queue:           batching.New(pending{batch: new(schema.Batch), checkpoint: saved.CloneVT()}, batchBytes),
		gapAllowedUntil: saved.PardonedUntil,
		deletes:         deletes{purgedBefore: purgedBefore, expired: map[string]*schema.DeleteSummary{}},
	}
}

func (l *changeLog) PutBody(body *schema.Body) error {
	return l.queue.Add(body.Footprint(), func(p *pending) { p.batch.Bodies = append(p.batch.Bodies, body) })
}

func (l *changeLog) PutDelivery(row *schema.Delivery) error {
	return l.queue.Add(row.Footprint(), func(p *pending) { p.batch.Deliveries = append(p.batch.Deliveries, row) })
}

func (l *changeLog) Filled(table string, version uint64) {
	l.queue.Update(func(p *pending) { addCopy(p.checkpoint, table, version) })
}

func (l *changeLog) Unreadable(table string, version uint64, at time.Time, problem *fault.Halt) error {
	if at.UnixMilli() > l.gapAllowedUntil {
		return problem
	}
	l.Emptied(table, version, at)
	l.Filled(table, version)
	return nil
}

func (l *changeLog) Reached(position string, version uint64, readThrough time.Time) {
	for _, summary := range l.expired {
		l.putSummary(summary)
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
	if table == "" {
		markMissed(checkpoint, "")
	}
	covers := func(a, b *schema.Copy) bool { return (a.Table == "" || a.Table == b.Table) && a.Version >= b.Version }
	added := &schema.Copy{Table: table, Version: version, NextMid: schema.AllMids.From}
	if slices.ContainsFunc(checkpoint.Copies, func(c *schema.Copy) bool { return covers(c, added) }) {
		return
	}
	checkpoint.Copies = slices.DeleteFunc(checkpoint.Copies, func(c *schema.Copy) bool { return covers(added, c) })
	checkpoint.Copies = append(checkpoint.Copies, added)
	checkpoint.Mark.CopyLeft = 1
}
