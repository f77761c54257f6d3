// Package replay reads a stream apart from its sink: to archive it again, to print it, or to finish it before another.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/config"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/schema/rules"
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

// The named starts that a stream can be read from.
const (
	FromBeginning = "beginning"
	FromEnd       = "end"
)

// locate turns --from into offsets, and refuses a start that retention has removed.
func locate(ctx context.Context, from stream.Reader, bounds stream.Bounds, start string) ([]int64, error) {
	tooEarly := fmt.Errorf("%s no longer reaches back to %s: it starts at %s. Use --from beginning for what is left, "+
		"and `wfarchive verify --repair` for the rest", bounds.Name, start, formatOffsets(bounds.Start))
	switch strings.ToLower(start) {
	case FromBeginning:
		return slices.Clone(bounds.Start), nil
	case FromEnd:
		return slices.Clone(bounds.End), nil
	}
	var at config.Time
	if at.Set(start) == nil {
		offsets, err := from.OffsetsAt(ctx, at.Time)
		for partition, offset := range offsets {
			if offset > 0 && offset == bounds.Start[partition] {
				return nil, tooEarly
			}
		}
		return offsets, err
	}
	offsets, err := parseOffsets(start, bounds.End)
	for partition, offset := range offsets {
		if offset < bounds.Start[partition] {
			return nil, tooEarly
		}
	}
	return offsets, err
}

// parseOffsets reads partition:offset pairs, or one offset for all partitions.
// A partition that is not named starts at its end.
func parseOffsets(text string, end []int64) ([]int64, error) {
	offsets := slices.Clone(end)
	if offset, err := strconv.ParseUint(text, 10, 63); err == nil {
		for partition := range offsets {
			offsets[partition] = min(int64(offset), end[partition])
		}
		return offsets, nil
	}
	for pair := range strings.SplitSeq(text, ",") {
		left, right, _ := strings.Cut(strings.TrimSpace(pair), ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		offset, offsetErr := strconv.ParseUint(right, 10, 63)
		switch {
		case cmp.Or(partitionErr, offsetErr) != nil:
			return nil, fmt.Errorf("--from %q is unclear: give beginning, a time such as 2026-03-01T14:30 or 90m, or offsets such as 0:120,1:95", text)
		case int(partition) >= len(end):
			return nil, fmt.Errorf("--from names partition %d, but the last is %d", partition, len(end)-1)
		case int64(offset) > end[partition]:
			return nil, fmt.Errorf("--from names offset %d, but partition %d ends at %d", offset, partition, end[partition])
		}
		offsets[partition] = int64(offset)
	}
	return offsets, nil
}

func formatOffsets(offsets []int64) string {
	pairs := make([]string, len(offsets))
	for partition, offset := range offsets {
		pairs[partition] = fmt.Sprintf("%d:%d", partition, offset)
	}
	return strings.Join(pairs, ",")
}

func recordsBetween(from, to []int64) (records int64) {
	for partition := range from {
		records += to[partition] - from[partition]
	}
	return records
}

// supplyLedger keeps a replay from a relay's outbox, which has no ledger, from storing what was removed.
func supplyLedger(ctx context.Context, into *archive.Archive, from stream.Reader, file string) error {
	_, err := from.Owner(ctx)
	switch {
	case err == nil && file != "":
		return fault.Refusef("this stream has its own ledger: leave out --ledger")
	case !errors.Is(err, stream.ErrNoLedger):
		return err
	case file != "":
		decisions, err := ledger.Read(file)
		if err != nil {
			return err
		}
		return into.Record(ctx, decisions...)
	}
	// An archive that a sink has fed has the ledger itself.
	if fed, err := into.Progress(ctx); err != nil || len(fed) > 0 {
		return err
	}
	return fault.Refusef("an outbox has no ledger, so this would store again what was erased or has expired: " +
		"add --ledger FILE, from `wfarchive ledger --json` at the archive; if it never had a decision, a file with [] will do")
}

// streamLedger judges events by the stream's copy of the ledger, where there is no archive to ask.
type streamLedger struct {
	from   stream.Reader
	policy *rules.Policy
	read   time.Time
}

// omitRemoved knows only the batch, so it also omits a body that a held row in another batch keeps.
func (l *streamLedger) omitRemoved(ctx context.Context, batch *schema.Batch) error {
	if batch.Empty() {
		return nil
	}
	if time.Since(l.read) >= archive.RulesLife {
		decisions, err := l.from.Decisions(ctx)
		if err != nil {
			return fmt.Errorf("read the stream's ledger: %w", err)
		}
		l.policy, l.read = rules.NewPolicy(decisions), time.Now()
	}
	batch.Entries = l.policy.ErasedNames(batch.Entries).Without(batch.Entries)
	removals := l.policy.At(time.Now())
	kept := archive.FactsOf(batch, removals.Horizon(), false).Without(removals, batch)
	batch.Bodies, batch.Deliveries = kept.Bodies, kept.Deliveries
	return nil
}
