package verify

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/stage"
)

const (
	progressPoll = 100 * time.Millisecond
	// patience outlasts a standby's takeover. A pipeline that makes no
	// progress for this long is taken as stopped.
	patience = 15 * time.Second
)

// catchUp waits until the archive holds everything that the source has
// committed by now, and returns that time.
func (v *Verifier) catchUp(ctx context.Context, wholeBackfill bool) (time.Time, error) {
	now, err := v.Source.Now(ctx)
	if err != nil || v.summary.Stalled {
		return now, err
	}
	var last archive.Progress
	for moved := time.Now(); ; {
		progress, err := v.Archive.Progress(ctx)
		if err != nil {
			return now, err
		}
		slowest := archive.Slowest(progress)
		behind := slowest.ReadThrough <= now.UnixMilli()
		copying := wholeBackfill && slowest.CopyLeft > 0
		if behind && (slowest.ReadThrough != last.ReadThrough || slowest.NextOffset != last.NextOffset) || slowest.CopyLeft != last.CopyLeft {
			moved = time.Now()
		}
		last = slowest
		switch {
		case !behind && !copying:
			return now, nil
		case time.Since(moved) > patience && copying:
			return now, fmt.Errorf("the backfill has %.0f%% left and is not running: let it finish, or add --repair to copy the rest now", 100*slowest.CopyLeft)
		case time.Since(moved) > patience:
			v.summary.Stalled = true
			return now, nil
		case copying:
			v.Status("waiting for the backfill, %.0f%% left", 100*slowest.CopyLeft)
		default:
			v.Status("waiting for the archive to catch up")
		}
		if !stage.Sleep(ctx, progressPoll) {
			return now, ctx.Err()
		}
	}
}
