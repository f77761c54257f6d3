package pending

import (
	"context"
	"math"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/schema"
)

// ResolveAgain is for timelines that have lost rows. It also takes the pending rows that
// were resolved lately, since writing one of those again does not make it wait.
func ResolveAgain(ctx context.Context, a *archive.Archive) error {
	if err := Resolve(ctx, a, math.MaxInt64); err != nil {
		return err
	}
	// These were sealed when they were first resolved.
	ctx = receipt.Withhold(ctx)
	var page []*schema.Delivery
	err := a.Each(ctx, archive.ScanPending(func(row *schema.Delivery, _ []byte) error {
		if page = append(page, row); len(page) < PageRows {
			return nil
		}
		defer func() { page = nil }()
		return resolve(ctx, a, page)
	}), "SELECT event FROM unplaced FINAL WHERE settled")
	if err != nil {
		return err
	}
	return resolve(ctx, a, page)
}
