// Package replay reads a stream apart from its sink: to archive it again, to print it, or to finish it before another.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/sink"
)

// Span is a stream from some start up to its present end.
type Span struct {
	from    stream.Reader
	bounds  stream.Bounds
	offsets []int64
	// whole is set if the beginning was asked for.
	whole bool
}

// Open takes a start as --from gives it.
func Open(ctx context.Context, from stream.Reader, start string) (s Span, err error) {
	s = Span{from: from, whole: strings.EqualFold(start, FromBeginning)}
	if s.bounds, err = from.Bounds(ctx); err != nil {
		return s, err
	}
	s.offsets, err = locate(ctx, from, s.bounds, start)
	return s, err
}

// Replay archives the span again. ledgerFile is for a stream that has no ledger, and else empty.
func (s Span) Replay(ctx context.Context, into *archive.Archive, ledgerFile string, audit auditlog.Func, report progress.Func) error {
	if err := audit(ctx, "replay", map[string]any{"from": formatOffsets(s.offsets), "ledger": ledgerFile}); err != nil {
		return err
	}
	if err := supplyLedger(ctx, into, s.from, ledgerFile); err != nil {
		return err
	}
	if s.whole && slices.Max(s.bounds.Start) > 0 {
		report.Note("stream_cut", "%s no longer reaches back to its beginning: it starts at %s. `wfarchive verify --repair` copies older rows that the source still has.",
			s.bounds.Name, formatOffsets(s.bounds.Start))
	}
	resume, total, rows := s.offsets, recordsBetween(s.offsets, s.bounds.End), 0
	err := sink.Replay(ctx, into, s.from, s.bounds, s.offsets, func(reached []int64, stored int) {
		resume = reached
		rows += stored
		done := recordsBetween(s.offsets, reached)
		report.Count("replay", done, total, "replayed %d of %d records", done, total)
	})
	if err != nil {
		return fmt.Errorf("%w; resume with --from %s", err, formatOffsets(resume))
	}
	report.Note("replayed", "Replayed %d rows in %d records into %s.", rows, total, into)
	return nil
}

// Tail hands over the span's records, and if it follows, those that come later.
// It keeps removed events from take. With an archive, it is logged there.
func (s Span) Tail(ctx context.Context, store *archive.Archive, audit auditlog.Func, follow bool, take func(stream.Record) error) error {
	omit := (&streamLedger{from: s.from}).omitRemoved
	if store != nil {
		if err := audit(ctx, "tail", map[string]any{"from": formatOffsets(s.offsets)}); err != nil {
			return err
		}
		omit = store.OmitRemoved
	}
	take = withoutRemoved(ctx, omit, take)
	if !follow {
		return stream.ConsumeUntil(ctx, s.from.Consume, stream.Positions(s.offsets), s.bounds.End, take)
	}
	if err := s.from.Consume(ctx, stream.Positions(s.offsets), take); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func withoutRemoved(ctx context.Context, omit func(context.Context, *schema.Batch) error, take func(stream.Record) error) func(stream.Record) error {
	return func(record stream.Record) error {
		batch, flaw := schema.DecodeBatch(record.Value)
		if flaw != nil {
			return take(record)
		}
		err := omit(ctx, batch)
		if err == nil {
			record.Value, err = batch.MarshalVT()
		}
		if err != nil {
			return err
		}
		return take(record)
	}
}
