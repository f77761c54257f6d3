package verify

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/sink"
)

// catchUp waits until the archive holds everything that the source has
// committed by now, and returns that time.
func (v *Verifier) catchUp(ctx context.Context, wholeBackfill bool) (time.Time, error) {
	now, err := v.Source.Now(ctx)
	if err != nil || v.summary.Stalled {
		return now, err
	}
	var percentLeft float64
	arrived, err := sink.Await(ctx, v.Archive, now, func(partitions []archive.Progress, arrived bool) bool {
		if wholeBackfill {
			percentLeft = 100 * archive.Slowest(partitions).CopyLeft
		}
		if percentLeft > 0 {
			v.Progress.Count("backfill", int64(100-percentLeft), 100, "waiting for the backfill, %.0f%% left", percentLeft)
		} else if !arrived {
			v.Progress.Step("catch_up", "waiting for the archive to catch up")
		}
		return arrived && percentLeft == 0
	})
	if err != nil {
		return now, err
	}
	if percentLeft > 0 {
		return now, fmt.Errorf("the backfill has %.0f%% left and is not running: let it finish, or add --repair to copy the rest now", percentLeft)
	}
	v.summary.Stalled = !arrived
	return now, nil
}
