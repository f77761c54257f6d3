package sink

import (
	"context"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// RetryDeadLetters stores the dead letters that now can be, as after an
// upgrade, and removes them. No ids means all.
func RetryDeadLetters(ctx context.Context, a *archive.Archive, ids []string) (stored, left int, err error) {
	if err := a.CheckDeadLetters(ctx, ids); err != nil {
		return 0, 0, err
	}
	var done []string
	err = a.EachDeadLetter(ctx, func(letter archive.DeadLetter) error {
		if len(ids) > 0 && !slices.Contains(ids, letter.ID) {
			return nil
		}
		batch, flaw := decode(stream.Record{Value: letter.Value})
		// Another program's record may parse, but no upgrade makes it ours.
		if flaw != nil || letter.Error == schema.ErrForeign.Error() {
			left++
			return nil
		}
		done = append(done, letter.ID)
		return a.Write(ctx, batch)
	})
	if err != nil {
		return 0, left, err
	}
	return len(done), left, a.RemoveDeadLetters(ctx, done)
}
