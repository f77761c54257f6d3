package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// Wildfire writes a message's body and its timeline rows within this time.
	writeSpread  = 3 * time.Second
	progressPoll = 200 * time.Millisecond
	// A sink that has not caught up by then is stopped, or has a backlog.
	patience = 15 * time.Second

	lookGap = 2 * time.Second
	// netGap is how often the tables are searched though nothing calls for it.
	netGap = time.Hour
	// Retention rewrites tables once in this time, or in a tenth of the shortest period.
	longestStep = 24 * time.Hour
	// A sweep rests this many times as long as it worked.
	restFactor = 10
)

// Result says how a removal ended.
type Result struct {
	// Finished is false if some verdicts wait for a sink to catch up, which then gives them itself.
	Finished bool
	// Overtaken means that a hold was placed meanwhile, so less may have gone than was counted.
	Overtaken bool
}

// Finish takes all that is removed by now out of the files.
func Finish(ctx context.Context, store *archive.Archive, status func(format string, args ...any)) (Result, error) {
	if !stage.Sleep(ctx, archive.RulesLife) {
		return Result{}, ctx.Err()
	}
	result, err := removeByNow(ctx, store, removal.Pass{Status: status, Complete: func(ctx context.Context) (bool, error) {
		status("waiting for the archive to catch up, to see what a hold covers")
		return awaitSink(ctx, store)
	}})
	if result.Finished || err != nil {
		return result, err
	}
	removals, err := removedByNow(ctx, store)
	if err != nil {
		return result, err
	}
	left, err := removal.Count(ctx, store, removals)
	result.Finished = err == nil && left == removal.Tally{}
	return result, err
}

// removeByNow starts again whenever a hold overtakes it.
func removeByNow(ctx context.Context, store *archive.Archive, sweep removal.Pass) (result Result, err error) {
	for {
		if sweep.Removals, err = removedByNow(ctx, store); err != nil {
			return result, err
		}
		result.Finished, err = removal.Run(ctx, store, sweep)
		if !errors.Is(err, removal.ErrOvertaken) {
			return result, err
		}
		result.Overtaken = true
	}
}

// removedByNow reads the clock before the ledger, so a decision that it misses is later than all that falls due.
func removedByNow(ctx context.Context, store *archive.Archive) (schema.Removals, error) {
	now, err := store.EarlierNow(ctx)
	if err != nil {
		return schema.Removals{}, err
	}
	policy, err := store.Policy(ctx)
	return policy.At(now), err
}

// awaitSink reports whether the archive comes to hold all that the source has
// by now, with no copy of its history under way.
func awaitSink(ctx context.Context, store *archive.Archive) (bool, error) {
	for began := time.Now(); time.Since(began) < patience; {
		progress, err := store.Progress(ctx)
		if err != nil || len(progress) == 0 || copying(progress) {
			return false, err
		}
		if archive.Slowest(progress).ReadThrough > began.Add(writeSpread).UnixMilli() {
			return true, nil
		}
		if !stage.Sleep(ctx, progressPoll) {
			return false, ctx.Err()
		}
	}
	return false, nil
}

// AfterReplay removes what a replay stored because a hold might have covered it,
// unless the archive has a sink to judge that. marks are the replay's last in each partition.
func AfterReplay(ctx context.Context, store *archive.Archive, marks []archive.Progress) error {
	_, err := removeByNow(ctx, store, removal.Pass{Complete: func(ctx context.Context) (bool, error) {
		// A sink may have stored a body whose rows neither it nor the replay has read.
		ofSink, err := store.Progress(ctx)
		return len(ofSink) == 0 && archive.Slowest(marks).ReadThrough > 0 && !copying(marks), err
	}})
	return err
}

func copying(progress []archive.Progress) bool {
	return slices.ContainsFunc(progress, func(p archive.Progress) bool { return p.CopyLeft > 0 })
}

// occasion is everything that can call for a sweep.
type occasion struct {
	decisions  int
	wanted     string
	step, hour time.Time
}

// RemovalJob sweeps whenever there is occasion.
func RemovalJob(store *archive.Archive) stage.Job {
	var done occasion
	// The job times its own rest, since waiting for the sink is not work.
	var rest time.Duration
	return stage.Job{Name: "remove_messages", Every: lookGap, Harm: "removed messages are hidden, but not yet out of ClickHouse's files",
		Run: func(ctx context.Context) error {
			if !stage.Sleep(ctx, rest) {
				return ctx.Err()
			}
			worked, err := sweepOnOccasion(ctx, store, &done)
			rest = min(restFactor*worked, netGap) - lookGap
			return err
		}}
}

func sweepOnOccasion(ctx context.Context, store *archive.Archive, done *occasion) (worked time.Duration, err error) {
	removals, err := removedByNow(ctx, store)
	if err != nil || removals.Count == 0 {
		return 0, err
	}
	clock := time.UnixMilli(removals.Now)
	now := occasion{decisions: removals.Count, step: clock.Truncate(step(removals.Policy)), hour: clock.Truncate(netGap)}
	if now.wanted, err = store.RemovalWanted(ctx); err != nil || now == *done || !stage.Sleep(ctx, archive.RulesLife) {
		return 0, err
	}
	began := time.Now()
	finished, err := removal.Run(ctx, store, removal.Pass{Removals: removals.At(now.step), Complete: func(ctx context.Context) (bool, error) {
		defer func() { began = time.Now() }()
		return awaitSink(ctx, store)
	}})
	if errors.Is(err, removal.ErrOvertaken) {
		// The hold is the next occasion.
		return 0, nil
	}
	if finished {
		*done = now
	}
	return time.Since(began), err
}

// step is how far the files may lag behind retention. Something falls due every
// moment, and each sweep that finds any of it rewrites whole parts.
func step(policy *schema.Policy) time.Duration {
	return min(cmp.Or(policy.Shortest()/10, longestStep), longestStep)
}
