package app

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/user"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/lifecycle"
	"wfarchive/schema"
	"wfarchive/sink"
)

// holdPatience is how long a hold, which is already in force, waits for the stream.
const holdPatience = 10 * time.Second

// Decide adds to the ledger, in the stream first: a sink copies it from there
// if ClickHouse fails now or is rebuilt later. A hold cannot wait for the
// stream, so it goes to ClickHouse first. The decisions of a copy stay in it.
func (a *App) Decide(ctx context.Context, decision *schema.Decision) error {
	into, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	decision.Id = time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	if operator, err := user.Current(); err == nil && decision.Actor == "" {
		decision.Actor = operator.Username
	}
	publish := func(ctx context.Context, to Stream) error { return publish(ctx, into, to, decision) }
	if decision.Kind != schema.Decision_HOLD {
		if err := a.withStream(ctx, openTimeout, publish); err != nil {
			return err
		}
		return into.Record(ctx, decision)
	}
	if err := into.Record(ctx, decision); err != nil {
		return err
	}
	if err := a.withStream(ctx, holdPatience, publish); err != nil {
		return fmt.Errorf("%w (%w)", lifecycle.ErrNotCopied, err)
	}
	return nil
}

func (a *App) syncLedger(ctx context.Context, store *archive.Archive) error {
	return a.withStream(ctx, openTimeout, func(ctx context.Context, from Stream) error { return sink.SyncLedger(ctx, store, from) })
}

// withStream does work on the stream, if one is set.
func (a *App) withStream(ctx context.Context, limit time.Duration, work func(context.Context, Stream) error) error {
	if a.Config.StreamURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	a.deciding.Lock()
	defer a.deciding.Unlock()
	opened, err := a.Stream(ctx)
	if err != nil {
		return err
	}
	if err := checkOneSite(ctx, nil, opened, a.archive); err != nil {
		return err
	}
	return work(ctx, opened)
}

// Unhide reverses the deletes logged from one time up to another, and returns
// how many rows they had hidden. A dry run only counts them.
func (a *App) Unhide(ctx context.Context, from, until time.Time, dryRun bool) (int64, *lifecycle.Outcome, error) {
	desk, err := a.Desk(ctx)
	if err == nil && !dryRun {
		err = a.Audit(ctx, "unhide", lifecycle.Request{From: from, To: until})
	}
	if err != nil {
		return 0, nil, err
	}
	return desk.Unhide(ctx, from, until, !dryRun)
}
