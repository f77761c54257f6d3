package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"wfarchive/internal/config"
	"wfarchive/internal/stream"
)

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
