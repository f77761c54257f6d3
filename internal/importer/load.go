package importer

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// horizonMargin covers what falls due while a load is stored.
const horizonMargin = time.Hour

type bodyKey struct {
	conv    uint64
	mid     int64
	content schema.Hash
}

// A load is the rows of one insert, with each distinct body once.
type load struct {
	bodies     map[bodyKey]*schema.Body
	deliveries []*schema.Delivery
	letters    []archive.DeadLetter
	bytes      int
	// end is where to resume once the load is stored, and read counts the rows before it.
	end  place
	read uint64
}

func newLoad() *load { return &load{bodies: map[bodyKey]*schema.Body{}} }

func (l *load) add(table string, r *row, deliver bool) {
	body, delivery, flaw := r.events()
	if flaw != nil {
		letter := r.deadLetter(table, flaw)
		l.letters, l.bytes = append(l.letters, letter), l.bytes+len(letter.ID)+len(letter.Value)
		return
	}
	if key := (bodyKey{body.Conversation().Hash(), body.Mid, body.ContentHash()}); l.bodies[key] == nil {
		l.bodies[key], l.bytes = body, l.bytes+body.Footprint()
	}
	if deliver {
		l.deliveries, l.bytes = append(l.deliveries, delivery), l.bytes+delivery.Footprint()
	}
}

// store returns how many bodies were new.
func (l *load) store(ctx context.Context, into *archive.Archive) (int, error) {
	if err := l.dropStoredBodies(ctx, into); err != nil {
		return 0, fmt.Errorf("look for bodies that are archived already: %w", err)
	}
	batch := &schema.Batch{Deliveries: l.deliveries}
	for _, body := range l.bodies {
		batch.Bodies = append(batch.Bodies, body)
	}
	if err := into.AddDeadLetters(ctx, l.letters); err != nil {
		return 0, err
	}
	return len(l.bodies), into.Write(ctx, batch)
}

// dropStoredBodies asks the archive, because a body's copies are spread over
// all of the original's shards and remembering them would not fit in memory.
// It keeps every body that a sweep may be deleting, as this load may bring the
// held timeline row that saves it.
func (l *load) dropStoredBodies(ctx context.Context, into *archive.Archive) error {
	if len(l.bodies) == 0 {
		return nil
	}
	policy, err := into.Policy(ctx)
	if err != nil {
		return err
	}
	horizon := policy.At(time.Now().Add(horizonMargin)).Horizon()
	convs, mids := make([]uint64, 0, len(l.bodies)), make([]int64, 0, len(l.bodies))
	for key := range l.bodies {
		if horizon == 0 || key.mid >= horizon {
			convs, mids = append(convs, key.conv), append(mids, key.mid)
		}
	}
	if len(mids) == 0 {
		return nil
	}
	var key bodyKey
	return into.EachWith(ctx, func(result clickhouse.Rows) error {
		err := result.Scan(&key.conv, &key.mid, &key.content)
		delete(l.bodies, key)
		return err
	}, "SELECT conv, mid, SHA256(data) FROM bodies WHERE (conv, mid) IN wanted AND deleted_at = 0", clickhouse.Pairs("wanted", convs, mids))
}
