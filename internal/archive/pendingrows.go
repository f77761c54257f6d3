package archive

import (
	"context"
	"maps"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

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
		clickhouse.Col("settled", func(*schema.Delivery) bool { return resolved }))
}

// ScanPending makes a scan for the column event of the table unplaced, which holds the pending rows.
func ScanPending(visit func(row *schema.Delivery, event []byte) error) func(clickhouse.Rows) error {
	return func(result clickhouse.Rows) error {
		var event []byte
		if err := result.Scan(&event); err != nil {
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
