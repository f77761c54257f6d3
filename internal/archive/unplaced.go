package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

const (
	// settlePage is large because each page costs a scan of one column.
	settlePage = 50_000
	// People mostly delete rows younger than this, and purges take older ones.
	youngRow = 90 * 24 * time.Hour
	// The index on row_ref finds this many rows without a whole scan.
	maxUrgent = 100
)

// waiting is what this process knows of the events that it stored in unplaced.
type waiting struct {
	mu       sync.Mutex
	storedAt time.Time
	// urgent holds the latest deletes of young rows.
	urgent []*schema.Delivery
}

func (w *waiting) note(events []*schema.Delivery) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.storedAt = time.Now()
	young := w.storedAt.Add(-youngRow).Unix()
	for _, event := range events {
		if event.NamesOnlyRow() && event.Summary.GetOldest().GetWritten() > young {
			w.urgent = append(w.urgent[max(0, len(w.urgent)+1-maxUrgent):], event.CloneVT())
		}
	}
}

func (a *Archive) writeUnplaced(ctx context.Context, rows []*schema.Delivery, settled bool) error {
	if len(rows) > 0 && !settled {
		defer a.waiting.note(rows)
	}
	return clickhouse.Insert(ctx, a, "unplaced", rows,
		clickhouse.Col("mid", (*schema.Delivery).GetMid),
		clickhouse.Col("user_id", (*schema.Delivery).GetUser),
		clickhouse.Col("version", (*schema.Delivery).GetVersion),
		clickhouse.Col("event", encoded[*schema.Delivery]),
		clickhouse.Col("settled", func(*schema.Delivery) bool { return settled }))
}

// LeftUnplaced reports whether this process has stored a waiting event no longer ago than age.
func (a *Archive) LeftUnplaced(age time.Duration) bool {
	a.waiting.mu.Lock()
	defer a.waiting.mu.Unlock()
	return !a.waiting.storedAt.IsZero() && time.Since(a.waiting.storedAt) <= age
}

// SettleUrgent lets people's deletes overtake a purge that keeps Settle busy.
// It promises nothing: Settle comes to the same events in their turn.
func (a *Archive) SettleUrgent(ctx context.Context) error {
	a.waiting.mu.Lock()
	urgent := a.waiting.urgent
	a.waiting.urgent = nil
	a.waiting.mu.Unlock()
	if err := a.settle(ctx, urgent); err != nil {
		return fmt.Errorf("settle recent deletes: %w", err)
	}
	return nil
}

// Settle moves into timelines the waiting events, stored no longer ago than
// age, whose counterpart has arrived.
func (a *Archive) Settle(ctx context.Context, age time.Duration) error {
	var page []*schema.Delivery
	err := eachEvent(ctx, a, func(row *schema.Delivery) error {
		if page = append(page, row); len(page) < settlePage {
			return nil
		}
		defer func() { page = nil }()
		return a.settle(ctx, page)
	}, "SELECT event FROM unplaced FINAL WHERE NOT settled AND age('second', stored_at, now()) <= ?", int64(age.Seconds()))
	if err == nil {
		err = a.settle(ctx, page)
	}
	if err != nil {
		return fmt.Errorf("settle unplaced rows: %w", err)
	}
	return nil
}

func (a *Archive) settle(ctx context.Context, events []*schema.Delivery) error {
	events, err := a.settleReleased(ctx, events)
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
	var settled, rows []*schema.Delivery
	var summaries []*schema.DeleteSummary
	homes := map[*schema.Delivery]uint64{}

	bodies, err := a.bodyHeads(ctx, slices.Collect(maps.Keys(byMid)))
	if err != nil {
		return err
	}
	for mid, body := range bodies {
		for _, event := range byMid[mid] {
			row := event.CloneVT()
			if row.ResolveBy(body); row.Resolved() {
				settled, rows, homes[row] = append(settled, event), append(rows, row), row.Conversation().Hash()
			}
		}
	}
	err = eachTimelineRow(ctx, a, "row_ref", slices.Collect(maps.Keys(byRef)), func(named *schema.Delivery, conv uint64) {
		for _, event := range byRef[named.RowRef] {
			if named.Version > event.Version {
				// The document was written again after this delete.
				continue
			}
			row := named.CloneVT()
			home, _ := row.HomeWithHash(conv, "")
			row.Version, row.DeletedAt, row.ConvTarget = event.Version, event.DeletedAt, home.Target
			summary := &schema.DeleteSummary{Table: event.Summary.GetTable(), At: event.DeletedAt, Expired: row.Mid < event.Summary.GetKeptFrom()}
			summary.Add(row.Version, row.Mid, row.Seen(), row.Owner())
			settled, summaries = append(settled, event), append(summaries, summary)
			if summary.Expired {
				summary.KeptFrom = event.Summary.KeptFrom
			} else {
				rows, homes[row] = append(rows, row), conv
			}
		}
	})
	if err != nil {
		return err
	}

	if len(settled) == 0 {
		return nil
	}
	// A row that was read while an erasure rewrote its part must not be stored anew.
	return a.obeying(ctx, func(r *rules) (bool, error) {
		admitted, sweep, err := a.admit(ctx, r, &schema.Batch{Deliveries: rows})
		if err != nil {
			return false, err
		}
		if err := clickhouse.Insert(ctx, a, "timelines", admitted.Deliveries, timelineColumns(func(row *schema.Delivery) uint64 { return homes[row] })...); err != nil {
			return false, err
		}
		if err := a.Judge(ctx, summaries); err != nil {
			return false, err
		}
		if err := a.announce(ctx, nil, admitted.Deliveries); err != nil {
			return false, err
		}
		deleted := ClearCandidates{}
		deleted.Add(admitted.Deliveries...)
		if err := a.AddClearCandidates(ctx, deleted); err != nil {
			return false, err
		}
		return sweep || admitted.Rows() < len(rows), a.writeUnplaced(ctx, settled, true)
	})
}

// bodyHeads returns the sender and, if any version knows it, the conversation of each mid.
func (a *Archive) bodyHeads(ctx context.Context, mids []int64) (map[int64]*schema.Body, error) {
	heads := map[int64]*schema.Body{}
	err := clickhouse.EachWanted(ctx, a, mids, func(row clickhouse.Rows) error {
		body := new(schema.Body)
		if err := row.Scan(&body.Mid, &body.Sender, &body.ConvType, &body.ConvTarget, &body.ConvLine); err != nil {
			return err
		}
		if heads[body.Mid].GetConvTarget() == "" {
			heads[body.Mid] = body
		}
		return nil
	}, "SELECT mid, sender, conv_type, conv_target, conv_line FROM bodies WHERE mid IN wanted AND sender != ''")
	return heads, err
}

// eachTimelineRow visits the rows whose column holds one of the keys.
func eachTimelineRow[K int64 | uint64](ctx context.Context, a *Archive, key string, keys []K, visit func(row *schema.Delivery, conv uint64)) error {
	return clickhouse.EachWanted(ctx, a, keys, func(result clickhouse.Rows) error {
		row, conv, err := ScanTimeline(result)
		if err == nil {
			visit(row, conv)
		}
		return err
	}, "SELECT "+TimelineFields+" FROM timelines WHERE "+key+" IN wanted")
}
