package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

// ErrDiffers is the outcome of a verify that found, and left, differences.
var ErrDiffers = errors.New("the archive differs from the source")

// youngRelease is the age under which a release must be confirmed.
const youngRelease = 7 * 24 * time.Hour

// CheckReleaseDate refuses the future, and the last week unless that is confirmed by a flag.
func CheckReleaseDate(before time.Time, confirmed bool, flag string) error {
	if before.After(time.Now()) {
		return fault.Coded("future_date", nil, "--before is in the future: messages that are not yet sent cannot be verified")
	}
	// An hour less allows for a week in which the clocks changed.
	if time.Since(before) < youngRelease-time.Hour && !confirmed {
		return fault.Coded("young_date", nil, "--before is %s, under a week ago, so this would free nearly every message to be purged: add %s if that is meant",
			before.Format(time.DateTime), flag)
	}
	return nil
}

// Release verifies everything sent before a time, and records it as free to
// purge. It returns the script that purges it.
func (v *Verifier) Release(ctx context.Context, decisions ledger.Service, before time.Time, confirmed bool) (summary *Summary, script string, err error) {
	if err := CheckReleaseDate(before, confirmed, "--yes"); err != nil {
		return nil, "", err
	}
	summary, err = v.ReleaseAfter(ctx, decisions, before, func(*Summary) (err error) {
		script, err = v.Source.PurgeScript(ctx, schema.FirstMid(before))
		return err
	})
	return summary, script, err
}

// ReleaseAfter is Release for a date that has been checked. lastStep runs when all else is ready, and an error releases nothing.
func (v *Verifier) ReleaseAfter(ctx context.Context, decisions ledger.Service, before time.Time, lastStep func(*Summary) error) (summary *Summary, err error) {
	if summary, err = v.Compare(ctx, schema.MidRange{From: schema.AllMids.From, To: schema.FirstMid(before)}); err != nil {
		return summary, err
	}
	if summary.Unrepaired()+summary.Changing > 0 {
		return summary, fmt.Errorf("nothing was released: %w; run `wfarchive verify --repair`, then try again", ErrDiffers)
	}
	// Asked afterwards, since a part may break while the rows are compared.
	if err := disk.RefuseIfDamaged(ctx, v.Archive); err != nil {
		return summary, fmt.Errorf("nothing was released: %w", err)
	}
	if err := lastStep(summary); err != nil {
		return summary, err
	}
	return summary, v.decideRelease(ctx, decisions, before)
}

func (v *Verifier) decideRelease(ctx context.Context, decisions ledger.Service, before time.Time) error {
	if err := v.Seal(ctx); err != nil {
		return fmt.Errorf("nothing was released: %w", err)
	}
	if err := v.Audit(ctx, "release", map[string]any{"before": before}); err != nil {
		return err
	}
	// Deletes are dated by the source's clock, and earlier ones must stay deliberate.
	now, err := v.Source.Now(ctx)
	if err != nil {
		return err
	}
	// Some logs give only whole seconds, so the release begins with one.
	at := now.Truncate(time.Second).Add(time.Second)
	if !stage.Sleep(ctx, at.Sub(now)) {
		return ctx.Err()
	}
	decision := &schema.Decision{Kind: schema.Decision_RELEASE, At: at.UnixMilli(), Until: before.UnixMilli()}
	if err := decisions.Decide(ctx, decision); err != nil {
		return err
	}
	v.Progress.Note("released", "To take the release back: wfarchive revoke %s", decision.Id)
	return nil
}
