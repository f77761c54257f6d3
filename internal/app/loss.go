package app

import (
	"context"
	"fmt"

	"wfarchive/internal/verify"
	"wfarchive/schema"
)

// AcceptLoss closes the differences in a verify's range that can no longer be
// mended. The audit log keeps what was given up.
func (a *App) AcceptLoss(ctx context.Context, mids schema.MidRange, lost verify.Tally) error {
	detail := map[string]any{"rows": lost.Count, "fromMid": fmt.Sprint(lost.Mids.From), "toMid": fmt.Sprint(lost.Mids.To)}
	if err := a.Audit(ctx, "verify --accept-loss", detail); err != nil {
		return err
	}
	return verify.AcceptLoss(ctx, a.archive, mids)
}
