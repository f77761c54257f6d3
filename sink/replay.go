package sink

import (
	"context"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/deletes"
	"wfarchive/internal/lifecycle"
	"wfarchive/internal/stream"
)

// Replay stores the stream's records again, from the given offsets to the end
// of bounds. It joins no group and saves no position, so a live sink goes on
// undisturbed. report is told how far each partition is stored.
func Replay(ctx context.Context, into *archive.Archive, from stream.Reader, bounds stream.Bounds, offsets []int64, report func(reached []int64, rows int)) error {
	sites, err := openSiteGate(ctx, into, from, nil)
	if err != nil {
		return err
	}
	if err := SyncLedger(ctx, into, from); err != nil {
		return err
	}
	reached := stream.Positions(offsets)
	marks := make([]archive.Progress, len(offsets))
	l := loader{archive: into, streamID: bounds.ID, sites: sites, stored: func(_ context.Context, done *load, _ bool) error {
		for partition, read := range done.partitions {
			read.apply(&marks[partition])
			offsets[partition] = read.next.Offset
		}
		report(offsets, done.rows)
		return nil
	}}
	err = l.run(ctx, func(ctx context.Context, take func(stream.Record) error) error {
		return stream.ConsumeUntil(ctx, from.Consume, reached, bounds.End, take)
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
	return lifecycle.AfterReplay(ctx, into, marks)
}
