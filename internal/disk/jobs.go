// Package disk looks after ClickHouse's files: the space that is left for them,
// and the parts that ClickHouse has set aside as broken.
package disk

import (
	"context"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/stage"
)

// reviewInterval is well within the time for which a server keeps the parts that can vouch for a broken one.
const reviewInterval = 15 * time.Second

// SpaceJob notes how fast the disks fill, and pauses merges on one that is full.
func SpaceJob(a *archive.Archive) stage.Job {
	return stage.Job{Name: "watch_disk", Every: reviewInterval, Harm: "the days left on the disk are not known", Run: func(ctx context.Context) error {
		all, err := a.Space(ctx)
		if err != nil {
			return err
		}
		if err := pauseMerges(ctx, a, all); err != nil {
			return err
		}
		return noteSpace(ctx, a, all, time.Now())
	}}
}

// DamageJob records damage, and deletes the detached parts that are of no use.
func DamageJob(a *archive.Archive) stage.Job {
	return stage.Job{Name: "review_detached_parts", Every: reviewInterval, Harm: "parts that were set aside stay on the disk",
		Run: func(ctx context.Context) error { return review(ctx, a, time.Now()) }}
}
