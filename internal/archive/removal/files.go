package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/stage"
)

// A pass leaves message_files alone, since only its rows lead to the files. The sink follows it, and takes both.

const (
	// Messages are looked for this many at a time, and handed over in smaller lots, each of which one statement can name.
	searchMids = 200_000
	lotMids    = 10_000
)

// WithFilesToRemove visits, in lots, the mids of the messages that a pass has taken and that still have records of files.
// A body that is missing for no lawful reason may yet be repaired, so its files stay.
func WithFilesToRemove(ctx context.Context, a *archive.Archive, visit func(mids []int64) error) error {
	policy, err := a.Policy(ctx)
	if err != nil {
		return err
	}
	removals := policy.At(time.Now())
	due := fmt.Sprintf("(mid < %d OR mid GLOBAL IN (SELECT mid FROM removal_notes))", removals.RetentionHorizon())
	for from := int64(1); ; {
		mids, err := clickhouse.Collect(ctx, a, clickhouse.Value[int64],
			"SELECT DISTINCT mid FROM message_files WHERE "+clickhouse.Within("mid", from, removals.Horizon())+" AND "+due+" ORDER BY mid LIMIT ?", searchMids)
		if err != nil || len(mids) == 0 {
			return err
		}
		from = mids[len(mids)-1] + 1
		gone, err := withNoBody(ctx, a, mids)
		if err != nil {
			return err
		}
		for lot := range slices.Chunk(gone, lotMids) {
			if err := visit(lot); err != nil {
				return err
			}
		}
	}
}

// withNoBody takes sorted mids.
func withNoBody(ctx context.Context, a *archive.Archive, mids []int64) ([]int64, error) {
	stored := map[int64]bool{}
	err := clickhouse.EachWanted(ctx, a, mids, func(row clickhouse.Rows) error {
		var mid int64
		err := row.Scan(&mid)
		stored[mid] = true
		return err
	}, "SELECT DISTINCT mid FROM bodies WHERE "+clickhouse.Within("mid", mids[0], mids[len(mids)-1]+1)+" AND mid IN wanted AND deleted_at = 0")
	return slices.DeleteFunc(mids, func(mid int64) bool { return stored[mid] }), err
}

// DropFileRecords is the last step for a lot, once its files are gone.
func DropFileRecords(ctx context.Context, a *archive.Archive, mids []int64) error {
	return a.DeleteMessages(ctx, "message_files", mids, "true")
}

var errFilesLeft = errors.New("some files are still to be removed")

// AwaitFiles reports whether, within a time, the sink has removed the files of every message that a pass has taken.
func AwaitFiles(ctx context.Context, a *archive.Archive, timeout time.Duration) (bool, error) {
	for began := time.Now(); ; {
		asked := time.Now()
		err := WithFilesToRemove(ctx, a, func([]int64) error { return errFilesLeft })
		switch {
		case !errors.Is(err, errFilesLeft):
			return err == nil, err
		case time.Since(began) > timeout || !stage.Sleep(ctx, max(rewritePoll, 5*time.Since(asked))):
			return false, ctx.Err()
		}
	}
}
