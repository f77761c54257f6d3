// Package pending joins what arrived apart from the event that names its conversation.
//
// A timeline row may name no conversation, and waits for its body. A MongoDB delete names
// only a document, and waits for that row. A body may name none, and waits unfiled for a row.
package pending

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// PageRows is large because each page costs a scan of one column.
const PageRows = 50_000

// ResolveAll does all that can be done now, however long it has waited.
func ResolveAll(ctx context.Context, a *archive.Archive) error {
	if err := Resolve(ctx, a, math.MaxInt64); err != nil {
		return err
	}
	return FileBodies(ctx, a, 0)
}

// Resolve moves into timelines the pending rows, stored no longer ago than age, whose counterpart has arrived.
func Resolve(ctx context.Context, a *archive.Archive, age time.Duration) error {
	var tag uint64
	// A row that no holder of the key stored is resolved all the same, but gets no seal.
	var vouched, others []*schema.Delivery
	flush := func() error {
		defer func() { vouched, others = nil, nil }()
		return errors.Join(resolve(ctx, a, vouched), resolve(receipt.Withhold(ctx), a, others))
	}
	err := a.Each(ctx, archive.ScanPending(func(row *schema.Delivery, event []byte) error {
		if tag == a.Receipts.Tag(ctx, event) {
			vouched = append(vouched, row)
		} else {
			others = append(others, row)
		}
		if len(vouched)+len(others) < PageRows {
			return nil
		}
		return flush()
	}, &tag), "SELECT event, tag FROM unplaced FINAL WHERE NOT settled AND age('second', stored_at, now()) <= ?", int64(age.Seconds()))
	if err == nil {
		err = flush()
	}
	if err != nil {
		return fmt.Errorf("resolve pending rows: %w", err)
	}
	return nil
}

// resolved is some pending events, and what follows from them.
type resolved struct {
	events []*schema.Delivery
	// rows has the hash of each one's body's conversation.
	rows      map[*schema.Delivery]uint64
	summaries []*schema.DeleteSummary
}

func resolve(ctx context.Context, a *archive.Archive, events []*schema.Delivery) error {
	events, err := resolveReleased(ctx, a, events)
	if err != nil {
		return err
	}
	byMid, byRef := map[int64][]*schema.Delivery{}, map[uint64][]*schema.Delivery{}
	for _, event := range events {
		if event.NamesOnlyRow() {
			byRef[event.RowRef] = append(byRef[event.RowRef], event)
		} else {
			byMid[event.Mid] = append(byMid[event.Mid], event)
		}
	}
	found := &resolved{rows: map[*schema.Delivery]uint64{}}
	if err := found.byBodies(ctx, a, byMid); err != nil {
		return err
	}
	if err := found.byRows(ctx, a, byRef); err != nil || len(found.events) == 0 {
		return err
	}
	if err := a.StoreResolved(ctx, found.rows, found.summaries); err != nil {
		return err
	}
	return a.MarkResolved(ctx, found.events)
}

// byBodies adds the rows whose body has arrived.
func (found *resolved) byBodies(ctx context.Context, a *archive.Archive, byMid map[int64][]*schema.Delivery) error {
	bodies, err := a.BodyHeads(ctx, slices.Collect(maps.Keys(byMid)))
	for mid, body := range bodies {
		for _, event := range byMid[mid] {
			row := event.CloneVT()
			row.ResolveBy(body)
			if row.Resolved() {
				found.events = append(found.events, event)
				found.rows[row] = row.Conversation().Hash()
			}
		}
	}
	return err
}

// byRows adds the deletes whose row has arrived.
func (found *resolved) byRows(ctx context.Context, a *archive.Archive, byRef map[uint64][]*schema.Delivery) error {
	return a.EachTimelineRow(ctx, "row_ref IN wanted", func(named *schema.Delivery, conv uint64) {
		for _, event := range byRef[named.RowRef] {
			if named.Version > event.Version {
				// The document was written again after this delete.
				continue
			}
			row := named.CloneVT()
			filedUnder, _ := row.ConversationWithHash(conv, "")
			row.Version, row.DeletedAt, row.ConvTarget = event.Version, event.DeletedAt, filedUnder.Target
			summary := &schema.DeleteSummary{Table: event.Summary.GetTable(), At: event.DeletedAt, Expired: row.Mid < event.Summary.GetKeptFrom()}
			summary.Add(row.Version, row.Mid, row.Seen(), row.Owner())
			found.events = append(found.events, event)
			found.summaries = append(found.summaries, summary)
			if summary.Expired {
				summary.KeptFrom = event.Summary.KeptFrom
			} else {
				found.rows[row] = conv
			}
		}
	}, clickhouse.Keys("wanted", slices.Collect(maps.Keys(byRef))))
}

// A row is written after its message was sent, by clocks that differ by less than this.
const writerSkew = 24 * time.Hour

// resolveReleased resolves the deletes of rows that were written within a released range, and
// returns the other events. Those deletes hide nothing, so no scan need find their rows.
func resolveReleased(ctx context.Context, a *archive.Archive, events []*schema.Delivery) (others []*schema.Delivery, err error) {
	if !slices.ContainsFunc(events, (*schema.Delivery).NamesOnlyRow) {
		return events, nil
	}
	inForce, err := a.Rules(ctx)
	if err != nil {
		return nil, err
	}
	var released []*schema.Delivery
	for _, event := range events {
		written := event.Summary.GetOldest().GetWritten()
		if !event.NamesOnlyRow() || written == 0 || !inForce.Released(schema.FirstMid(time.Unix(written, 0).Add(writerSkew)), event.DeletedAt) {
			others = append(others, event)
			continue
		}
		released = append(released, event)
	}
	return others, a.MarkResolved(ctx, released)
}

const (
	// People mostly delete rows younger than this, and purges take older ones.
	youngRow = 90 * 24 * time.Hour
	// The index on row_ref finds this many rows without a whole scan.
	maxUrgent = 100
)

// Recent is what this process knows of the pending rows that it has stored.
type Recent struct {
	archive *archive.Archive

	mu       sync.Mutex
	storedAt time.Time
	// urgent holds the latest deletes of young rows.
	urgent []*schema.Delivery
}

// Watch follows an archive's writes from now on.
func Watch(a *archive.Archive) *Recent {
	r := &Recent{archive: a}
	a.WatchPending(r.note)
	return r
}

func (r *Recent) note(events []*schema.Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.storedAt = time.Now()
	young := r.storedAt.Add(-youngRow).Unix()
	for _, event := range events {
		if event.NamesOnlyRow() && event.Summary.GetOldest().GetWritten() > young {
			r.urgent = append(r.urgent[max(0, len(r.urgent)+1-maxUrgent):], event.CloneVT())
		}
	}
}

// StoredWithin reports whether this process has stored a pending row no longer ago than age.
func (r *Recent) StoredWithin(age time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.storedAt.IsZero() && time.Since(r.storedAt) <= age
}

// ResolveUrgent lets people's deletes overtake a purge that keeps Resolve busy.
// It promises nothing: Resolve comes to the same events in their turn.
func (r *Recent) ResolveUrgent(ctx context.Context) error {
	r.mu.Lock()
	urgent := r.urgent
	r.urgent = nil
	r.mu.Unlock()
	if err := resolve(ctx, r.archive, urgent); err != nil {
		return fmt.Errorf("resolve recent deletes: %w", err)
	}
	return nil
}
