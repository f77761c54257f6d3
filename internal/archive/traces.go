package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// traces holds what is known of some messages, by mid.
type traces map[int64]*schema.Trace

// tracesOf gathers what a batch tells of its messages below a horizon.
func tracesOf(batch *schema.Batch, horizon int64, partial bool) traces {
	known := traces{}
	of := func(mid int64) *schema.Trace {
		if known[mid] == nil {
			known[mid] = &schema.Trace{Mid: mid, Partial: partial}
		}
		return known[mid]
	}
	for _, body := range batch.Bodies {
		if body.Mid < horizon {
			of(body.Mid).Learn(body)
		}
	}
	for _, row := range batch.Deliveries {
		if row.Mid < horizon {
			of(row.Mid).LearnRow(row)
		}
	}
	return known
}

func (known traces) mids(wanted func(*schema.Trace) bool) (mids []int64) {
	for mid, trace := range known {
		if mid != 0 && wanted(trace) {
			mids = append(mids, mid)
		}
	}
	return mids
}

// completeTraces adds what the archive knows, as far as it can change a verdict.
func (a *Archive) completeTraces(ctx context.Context, removals schema.Removals, known traces) error {
	if err := a.readNotes(ctx, removals, known); err != nil {
		return err
	}
	heads, err := a.bodyHeads(ctx, known.mids(func(t *schema.Trace) bool { return t.Sender == "" }))
	if err != nil {
		return err
	}
	for mid, head := range heads {
		known[mid].Learn(head)
	}
	learn := func(row *schema.Delivery, conv uint64) { known[row.Mid].LearnStoredRow(row, conv) }
	if err := eachTimelineRow(ctx, a, "mid", known.mids(func(t *schema.Trace) bool { return t.Conv == "" }), learn); err != nil {
		return err
	}
	exposed := known.mids(func(t *schema.Trace) bool { return removals.Exposed(*t) })
	if len(removals.Readers) == 0 || len(exposed) == 0 {
		return nil
	}
	const held = " WHERE user_id IN readers AND mid IN wanted"
	tables := []clickhouse.Table{clickhouse.Keys("wanted", exposed), clickhouse.Keys("readers", removals.Readers)}
	err = a.EachWith(ctx, func(result clickhouse.Rows) error {
		row, conv, err := ScanTimeline(result)
		if err == nil {
			learn(row, conv)
		}
		return err
	}, "SELECT "+TimelineFields+" FROM timelines"+held, tables...)
	if err != nil {
		return err
	}
	return a.EachWith(ctx, func(result clickhouse.Rows) error {
		row, _, err := scanUnplaced(result)
		if err == nil {
			learn(row, 0)
		}
		return err
	}, "SELECT event FROM unplaced"+held, tables...)
}

func scanUnplaced(result clickhouse.Rows) (row *schema.Delivery, event []byte, err error) {
	if err := result.Scan(&event); err != nil {
		return nil, nil, err
	}
	row = new(schema.Delivery)
	return row, event, row.UnmarshalVT(event)
}

// WithoutRemoved drops the stored bodies that retention or an erasure has
// removed, and that only wait to leave the files. Each needs its mid, sender and
// conversation. The archive is asked only about those that may be kept by a hold.
func (a *Archive) WithoutRemoved(ctx context.Context, ledger *schema.Ledger, bodies []*schema.Body) ([]*schema.Body, error) {
	removals := ledger.Removals(time.Now())
	known := tracesOf(&schema.Batch{Bodies: bodies}, removals.Horizon(), false)
	if err := a.completeTraces(ctx, removals, known); err != nil {
		return nil, fmt.Errorf("look for holds: %w", err)
	}
	return slices.DeleteFunc(bodies, func(body *schema.Body) bool {
		return known[body.Mid] != nil && removals.Message(*known[body.Mid])
	}), nil
}

// DropRemoved takes the removed events out of a batch that is to be shown.
func (a *Archive) DropRemoved(ctx context.Context, batch *schema.Batch) error {
	r, err := a.currentRules(ctx)
	if err != nil {
		return err
	}
	known := tracesOf(batch, r.horizon, false)
	if r.horizon == 0 || len(known) == 0 {
		return nil
	}
	if err := a.completeTraces(ctx, r.Removals, known); err != nil {
		return fmt.Errorf("look for holds: %w", err)
	}
	batch.Bodies = slices.DeleteFunc(batch.Bodies, func(body *schema.Body) bool {
		return known[body.Mid] != nil && r.Message(*known[body.Mid])
	})
	batch.Deliveries = slices.DeleteFunc(batch.Deliveries, func(row *schema.Delivery) bool {
		return known[row.Mid] != nil && r.Row(row, *known[row.Mid])
	})
	return nil
}
