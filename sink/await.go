package sink

import (
	"context"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/stage"
)

const (
	awaitInterval = 100 * time.Millisecond
	// stallTimeout outlasts a standby's takeover. A pipeline that makes no
	// progress for this long is taken as stopped.
	stallTimeout = 15 * time.Second
)

// Await reports whether the archive has come to hold all that the source committed by a time.
// It looks until enough says to stop, or until the pipeline has stalled.
func Await(ctx context.Context, a *archive.Archive, through time.Time, enough func(partitions []archive.Progress, arrived bool) bool) (arrived bool, err error) {
	var last archive.Progress
	for moved := time.Now(); ; {
		partitions, err := a.Progress(ctx)
		if err != nil {
			return false, err
		}
		slowest := archive.Slowest(partitions)
		arrived = slowest.ReadThrough > through.UnixMilli()
		advanced := slowest.ReadThrough != last.ReadThrough || slowest.NextOffset != last.NextOffset
		if advanced && !arrived || slowest.CopyLeft != last.CopyLeft {
			moved = time.Now()
		}
		last = slowest
		if enough(partitions, arrived) || time.Since(moved) > stallTimeout {
			return arrived, nil
		}
		if !stage.Sleep(ctx, awaitInterval) {
			return false, ctx.Err()
		}
	}
}
