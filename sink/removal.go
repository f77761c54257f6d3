package sink

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
	"wfarchive/schema/rules"
)

const (
	// Wildfire writes a message's body and its timeline rows within this time.
	writeSpread = 3 * time.Second

	lookInterval = 2 * time.Second
	// searchInterval is how often the tables are searched though nothing calls for it.
	searchInterval = time.Hour
	// Retention rewrites tables once in this time, or in a tenth of the shortest period.
	longestStep = 24 * time.Hour
)

// RemovalResult says how a removal ended.
type RemovalResult struct {
	// Finished is false if some verdicts wait for a sink to catch up, which then gives them itself.
	Finished bool
	// Overtaken means that a hold was placed meanwhile, so less may have gone than was counted.
	Overtaken bool
}

// FinishRemoval takes all that is removed by now out of the files.
func FinishRemoval(ctx context.Context, store *archive.Archive, report progress.Func) (RemovalResult, error) {
	if !stage.Sleep(ctx, archive.RulesLife) {
		return RemovalResult{}, ctx.Err()
	}
	result, err := removeByNow(ctx, store, removal.Pass{Status: report.Lines("remove"), Complete: func(ctx context.Context) (bool, error) {
		report.Step("catch_up", "waiting for the archive to catch up, to see what a hold covers")
		return caughtUp(ctx, store)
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
func removeByNow(ctx context.Context, store *archive.Archive, pass removal.Pass) (result RemovalResult, err error) {
	for {
		if pass.Removals, err = removedByNow(ctx, store); err != nil {
			return result, err
		}
		result.Finished, err = removal.Run(ctx, store, pass)
		if !errors.Is(err, removal.ErrOvertaken) {
			return result, err
		}
		result.Overtaken = true
	}
}

// removedByNow reads the clock before the ledger, so a decision that it misses is later than all that falls due.
func removedByNow(ctx context.Context, store *archive.Archive) (rules.Removals, error) {
	now, err := store.EarlierNow(ctx)
	if err != nil {
		return rules.Removals{}, err
	}
	policy, err := store.Policy(ctx)
	return policy.At(now), err
}

// caughtUp reports whether the archive soon holds all that the source has
// by now, with no copy of its history under way.
func caughtUp(ctx context.Context, store *archive.Archive) (bool, error) {
	began := time.Now()
	var hopeless bool
	arrived, err := Await(ctx, store, began.Add(writeSpread), func(partitions []archive.Progress, arrived bool) bool {
		hopeless = len(partitions) == 0 || copying(partitions)
		return arrived || hopeless || time.Since(began) > stallTimeout
	})
	return arrived && !hopeless, err
}

// RemoveAfterReplay removes what a replay stored because a hold might have covered it,
// unless the archive has a sink to judge that. marks are the replay's last in each partition.
func RemoveAfterReplay(ctx context.Context, store *archive.Archive, marks []archive.Progress) error {
	_, err := removeByNow(ctx, store, removal.Pass{Complete: func(ctx context.Context) (bool, error) {
		// A sink may have stored a body whose rows neither it nor the replay has read.
		ofSink, err := store.Progress(ctx)
		return len(ofSink) == 0 && archive.Slowest(marks).ReadThrough > 0 && !copying(marks), err
	}})
	return err
}

func copying(partitions []archive.Progress) bool {
	return slices.ContainsFunc(partitions, func(p archive.Progress) bool { return p.CopyLeft > 0 })
}

// trigger is everything that can call for a removal pass.
type trigger struct {
	decisions  int
	wanted     string
	step, hour time.Time
}

// removalJob makes a pass whenever a trigger changes.
func removalJob(store *archive.Archive) stage.Job {
	var done trigger
	// The job times its own rest, since waiting for the sink is not work.
	var rest time.Duration
	return stage.Job{Name: "remove_messages", Every: lookInterval, Harm: "removed messages are hidden, but not yet out of ClickHouse's files",
		Run: func(ctx context.Context) error {
			if !stage.Sleep(ctx, rest) {
				return ctx.Err()
			}
			worked, err := removeIfTriggered(ctx, store, &done)
			rest = min(restFactor*worked, searchInterval) - lookInterval
			return err
		}}
}

func removeIfTriggered(ctx context.Context, store *archive.Archive, done *trigger) (worked time.Duration, err error) {
	removals, err := removedByNow(ctx, store)
	if err != nil || removals.Count == 0 {
		return 0, err
	}
	clock := time.UnixMilli(removals.Now)
	now := trigger{decisions: removals.Count, step: clock.Truncate(retentionStep(removals.Policy)), hour: clock.Truncate(searchInterval)}
	now.wanted, err = store.RemovalWanted(ctx)
	if err != nil || now == *done {
		return 0, err
	}
	if !stage.Sleep(ctx, archive.RulesLife) {
		return 0, nil
	}
	began := time.Now()
	finished, err := removal.Run(ctx, store, removal.Pass{Removals: removals.At(now.step), Complete: func(ctx context.Context) (bool, error) {
		defer func() { began = time.Now() }()
		return caughtUp(ctx, store)
	}})
	if errors.Is(err, removal.ErrOvertaken) {
		// The hold is the next trigger.
		return 0, nil
	}
	if finished {
		*done = now
	}
	return time.Since(began), err
}

// retentionStep is how far the files may lag behind retention. Something falls due every
// moment, and each removal pass that finds any of it rewrites whole parts.
func retentionStep(policy *rules.Policy) time.Duration {
	return min(cmp.Or(policy.Shortest()/10, longestStep), longestStep)
}
