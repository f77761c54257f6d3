package purge

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/media"
	"wfarchive/internal/progress"
	"wfarchive/internal/recovery"
	"wfarchive/internal/stage"
	"wfarchive/internal/verify"
	"wfarchive/schema"
)

// filesPatience is how long the copying of files may stand still.
const filesPatience = 2 * time.Minute

// FilesCopied waits for the files that can still be copied. It does not ask for those
// that are gone, refused or outside media_from, which any sender could cause.
func FilesCopied(library *media.Library) Safeguard {
	return func(ctx context.Context, mids schema.MidRange, report progress.Func) error {
		var waiting uint64
		for moved := time.Now(); ; {
			report.Step("files", "looking at the messages' files")
			began := time.Now()
			survey, err := library.Survey(ctx, mids)
			if err != nil {
				return err
			}
			if survey.Waiting != waiting {
				waiting, moved = survey.Waiting, time.Now()
			}
			if survey.Settled() || time.Since(moved) > filesPatience {
				for _, line := range survey.Lines() {
					report.Note("files", "%s", line)
				}
				if !survey.Settled() {
					return fmt.Errorf("%d files of these messages are still to be copied, and that is not advancing: see `wfarchive files`", waiting)
				}
				return nil
			}
			report.Step("wait", "waiting: %d files are still to be copied", waiting)
			if !stage.Sleep(ctx, time.Second+5*time.Since(began)) {
				return ctx.Err()
			}
		}
	}
}

// Sealed comes before the backup, so that the backup holds the seals.
func Sealed(v *verify.Verifier) Safeguard {
	return func(ctx context.Context, _ schema.MidRange, _ progress.Func) error { return v.Seal(ctx) }
}

// BackedUp takes a backup unless the last one holds all that is stored.
func BackedUp(keeper *recovery.Keeper) Safeguard {
	return func(ctx context.Context, _ schema.MidRange, report progress.Func) error {
		backup, err := keeper.Cover(ctx, report)
		if err != nil {
			return fmt.Errorf("no backup covers these messages: %w", err)
		}
		report.Note("backed_up", "They are in the backup %s.", backup.Name)
		return nil
	}
}
