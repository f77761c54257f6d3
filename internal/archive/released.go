package archive

import (
	"context"
	"slices"
	"time"

	"wfarchive/schema"
)

// A row is written after its message was sent, by clocks that differ by less than this.
const writerSkew = 24 * time.Hour

// settleReleased settles the deletes of rows that were written within a released range, and
// returns the other events. Those deletes hide nothing, so no scan need find their rows.
func (a *Archive) settleReleased(ctx context.Context, events []*schema.Delivery) (others []*schema.Delivery, err error) {
	if !slices.ContainsFunc(events, (*schema.Delivery).NamesOnlyRow) {
		return events, nil
	}
	ledger, err := a.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	var released []*schema.Delivery
	for _, event := range events {
		written := event.Summary.GetOldest().GetWritten()
		if !event.NamesOnlyRow() || written == 0 || !ledger.Released(schema.FirstMid(time.Unix(written, 0).Add(writerSkew)), event.DeletedAt) {
			others = append(others, event)
			continue
		}
		released = append(released, event)
	}
	return others, a.writeUnplaced(ctx, released, true)
}
