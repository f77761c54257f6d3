package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"wfarchive/internal/config"
	"wfarchive/internal/engine"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/sink"
)

// The named places that a stream can be read from.
const (
	FromBeginning = "beginning"
	FromEnd       = "end"
)

// locate turns --from into offsets, and refuses a place that retention has removed.
func locate(ctx context.Context, from stream.Reader, bounds stream.Bounds, place string) ([]int64, error) {
	tooEarly := fmt.Errorf("%s no longer reaches back to %s: it starts at %s. Use --from beginning for what is left, "+
		"and `wfarchive verify --repair` for the rest", bounds.Name, place, formatOffsets(bounds.Start))
	switch strings.ToLower(place) {
	case FromBeginning:
		return slices.Clone(bounds.Start), nil
	case FromEnd:
		return slices.Clone(bounds.End), nil
	}
	var at config.Time
	if at.Set(place) == nil {
		offsets, err := from.OffsetsAt(ctx, at.Time)
		for partition, offset := range offsets {
			if offset > 0 && offset == bounds.Start[partition] {
				return nil, tooEarly
			}
		}
		return offsets, err
	}
	offsets, err := parseOffsets(place, bounds.End)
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

func (a *App) openAt(ctx context.Context, place string) (from Stream, bounds stream.Bounds, offsets []int64, err error) {
	if from, err = a.Stream(ctx); err != nil {
		return nil, bounds, nil, err
	}
	if bounds, err = from.Bounds(ctx); err != nil {
		return nil, bounds, nil, err
	}
	offsets, err = locate(ctx, from, bounds, place)
	return from, bounds, offsets, err
}

// Replay archives the stream again from a place up to its present end.
func (a *App) Replay(ctx context.Context, place string, report Reporter) error {
	from, bounds, offsets, err := a.openAt(ctx, place)
	if err != nil {
		return err
	}
	into, err := a.Archive(ctx)
	if err != nil {
		return err
	}
	if err := a.Audit(ctx, "replay", map[string]any{"from": formatOffsets(offsets)}); err != nil {
		return err
	}
	if strings.EqualFold(place, FromBeginning) && slices.Max(bounds.Start) > 0 {
		report.Note("%s no longer reaches back to its beginning: it starts at %s. `wfarchive verify --repair` copies older rows that the source still has.",
			bounds.Name, formatOffsets(bounds.Start))
	}
	total, rows := recordsBetween(offsets, bounds.End), 0
	err = sink.Replay(ctx, into, from, bounds, offsets, func(reached []int64, stored int) {
		offsets, rows = reached, rows+stored
		report.Status("replayed %d of %d records", total-recordsBetween(offsets, bounds.End), total)
	})
	if err != nil {
		return fmt.Errorf("%w; resume with --from %s", err, formatOffsets(offsets))
	}
	report.Note("Replayed %d rows in %d records into %s.", rows, total, into)
	return nil
}

// Tail hands over the stream's records from a place on. Unless it follows, it
// stops at the present end.
func (a *App) Tail(ctx context.Context, place string, follow bool, take func(stream.Record) error) error {
	from, bounds, offsets, err := a.openAt(ctx, place)
	if err != nil {
		return err
	}
	if take, err = a.audited(ctx, formatOffsets(offsets), take); err != nil {
		return err
	}
	if !follow {
		return stream.ConsumeUntil(ctx, from.Consume, stream.Positions(offsets), bounds.End, take)
	}
	if err := from.Consume(ctx, stream.Positions(offsets), take); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// audited logs a tail, and keeps removed events from take, if there is an archive.
func (a *App) audited(ctx context.Context, from string, take func(stream.Record) error) (func(stream.Record) error, error) {
	store, err := a.Archive(ctx)
	if errors.Is(err, engine.ErrNotRunning) {
		return take, nil
	}
	if err != nil {
		return nil, err
	}
	return func(record stream.Record) error {
		batch, flaw := schema.DecodeBatch(record.Value)
		if flaw != nil {
			return take(record)
		}
		err := store.OmitRemoved(ctx, batch)
		if err == nil {
			record.Value, err = batch.MarshalVT()
		}
		if err != nil {
			return err
		}
		return take(record)
	}, logCommand(ctx, store, "tail", map[string]any{"from": from})
}
