package sink

import (
	"context"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/deletes"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// Replay stores the stream's records again, from the start to the end
// of bounds. It joins no group and saves no position, so a live sink goes on
// undisturbed. report is told how far each partition is stored.
func Replay(ctx context.Context, into *archive.Archive, from stream.Reader, bounds stream.Bounds, start []int64, report func(reached []int64, rows int)) error {
	sites, err := openSiteGate(ctx, into, from, nil)
	if err != nil {
		return err
	}
	if err := ledger.Sync(ctx, into, from); err != nil {
		return err
	}
	reached, positions := slices.Clone(start), stream.Positions(start)
	marks := make([]archive.Progress, len(start))
	l := loader{archive: into, streamID: bounds.ID, sites: sites, stored: func(_ context.Context, done *load, _ bool) error {
		for partition, read := range done.partitions {
			read.apply(&marks[partition])
			reached[partition] = read.next.Offset
		}
		report(reached, done.rows)
		return nil
	}}
	err = l.run(ctx, func(ctx context.Context, take func(stream.Record) error) error {
		return stream.ConsumeUntil(ctx, from.Consume, positions, bounds.End, take)
	})
	if err != nil {
		return err
	}
	// A new database has no sink to do these.
	if err := pending.ResolveAll(ctx, into); err != nil {
		return err
	}
	if err := deletes.FindClears(ctx, into, marks); err != nil {
		return err
	}
	return RemoveAfterReplay(ctx, into, marks)
}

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
