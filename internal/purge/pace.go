package purge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/ingest/purging"
	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
	"wfarchive/internal/stage"
	"wfarchive/schema/rules"
)

const (
	// checkInterval is how long a look at the archive and the replicas is good for.
	checkInterval = time.Second
	// maxArchiveLag keeps new messages from queueing behind the purge's own deletes.
	maxArchiveLag = 10 * time.Second
)

var errRevoked = errors.New("the release was revoked")

// pace holds each step back until it may be taken.
func (r *run) pace(ctx context.Context) error {
	var waited time.Duration
	for ; time.Since(r.checked) >= checkInterval; waited += checkInterval {
		if err := r.awaitWindow(ctx); err != nil {
			return err
		}
		reason, err := r.holdUp(ctx)
		switch {
		case err != nil:
			return err
		case reason == "":
			r.checked = time.Now()
			return r.checkReleased(ctx)
		case waited > purging.MaxWait:
			return fmt.Errorf("after a wait of %s, %s", purging.MaxWait, reason)
		}
		r.waiting(reason)
		if !stage.Sleep(ctx, checkInterval) {
			return ctx.Err()
		}
	}
	return r.checkReleased(ctx)
}

func (r *run) awaitWindow(ctx context.Context) error {
	for !r.Allowed(time.Now()) {
		r.waiting("it is outside purge_window")
		if !stage.Sleep(ctx, checkInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// holdUp says what to wait for, if anything. A damaged archive is an error: the source may be what mends it.
func (r *run) holdUp(ctx context.Context) (reason string, err error) {
	if err := disk.RefuseIfDamaged(ctx, r.Archive); err != nil {
		return "", err
	}
	now, err := r.Source.Now(ctx)
	if err != nil {
		return "", err
	}
	partitions, err := r.Archive.Progress(ctx)
	if err != nil {
		return "", err
	}
	if lag := now.Sub(time.UnixMilli(archive.Slowest(partitions).ReadThrough)); lag > maxArchiveLag {
		return fmt.Sprintf("the archive is %s behind the source", lag.Round(time.Second)), nil
	}
	return r.session.Lagging(ctx)
}

// checkReleased comes before every step, because a delete with no release may hide its rows from users.
func (r *run) checkReleased(ctx context.Context) error {
	decisions, err := r.Archive.Decisions(ctx)
	if err == nil && rules.NewReleases(decisions).Below() < r.below {
		return errRevoked
	}
	return err
}
