package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
)

// Progress is the sink's position in one partition of its stream.
type Progress struct {
	Name       string    `ch:"table_name"`
	LastMid    uint64    `ch:"last_mid"`
	UpdatedAt  time.Time `ch:"updated_at"`
	StreamID   string    `ch:"stream_id"`
	Partition  int32     `ch:"partition"`
	NextOffset int64     `ch:"next_offset"`
	// LeaderEpoch lets Kafka tell whether the log was cut below NextOffset.
	LeaderEpoch int32 `ch:"leader_epoch"`
	// The fields of the last schema.Mark stored.
	Version     uint64  `ch:"version"`
	ReadThrough int64   `ch:"read_through"`
	CopyLeft    float64 `ch:"copy_left"`
	Position    string  `ch:"position"`
}

const ofLastStream = " FROM archive_progress FINAL WHERE stream_id = (SELECT argMax(stream_id, updated_at) FROM archive_progress)"

// Progress returns the sink's position in the stream that it last wrote from.
func (a *Archive) Progress(ctx context.Context) ([]Progress, error) {
	var progress []Progress
	if err := a.Select(ctx, &progress, "SELECT *"+ofLastStream+" ORDER BY partition"); err != nil {
		return nil, fmt.Errorf("read archive_progress: %w", err)
	}
	return progress, nil
}

// SaveProgress records positions whose events are all stored.
func (a *Archive) SaveProgress(ctx context.Context, progress []Progress) error {
	return clickhouse.Insert(ctx, a, "archive_progress", progress,
		clickhouse.Col("table_name", func(p Progress) string { return p.Name }),
		clickhouse.Col("last_mid", func(p Progress) uint64 { return p.LastMid }),
		clickhouse.Col("stream_id", func(p Progress) string { return p.StreamID }),
		clickhouse.Col("partition", func(p Progress) int32 { return p.Partition }),
		clickhouse.Col("next_offset", func(p Progress) int64 { return p.NextOffset }),
		clickhouse.Col("leader_epoch", func(p Progress) int32 { return p.LeaderEpoch }),
		clickhouse.Col("version", func(p Progress) uint64 { return p.Version }),
		clickhouse.Col("read_through", func(p Progress) int64 { return p.ReadThrough }),
		clickhouse.Col("copy_left", func(p Progress) float64 { return p.CopyLeft }),
		clickhouse.Col("position", func(p Progress) string { return p.Position }))
}

// AdvanceProgress is SaveProgress for a table that still holds the offsets of from.
// One statement checks and writes, so that no restore can come between the two.
func (a *Archive) AdvanceProgress(ctx context.Context, from, to []Progress) (advanced bool, err error) {
	rows := make([]string, len(to))
	for i, p := range to {
		rows[i] = fmt.Sprintf("(%s, %d, %s, %d, %d, %d, %d, %d, %v, %s)", clickhouse.Text(p.Name), p.LastMid, clickhouse.Text(p.StreamID),
			p.Partition, p.NextOffset, p.LeaderEpoch, p.Version, p.ReadThrough, p.CopyLeft, clickhouse.Text(p.Position))
	}
	const columns = `table_name String, last_mid UInt64, stream_id String, partition Int32, next_offset Int64,
		leader_epoch Int32, version UInt64, read_through Int64, copy_left Float64, position String`
	err = a.insertIf(ctx, "archive_progress", columns, rows,
		"(SELECT arraySort((offset, number) -> number, groupArray(next_offset), groupArray(partition))"+ofLastStream+") = "+
			"CAST("+clickhouse.Array(offsetsOf(from))+", 'Array(Int64)')")
	if err != nil {
		return false, err
	}
	stored, err := a.Progress(ctx)
	return slices.Equal(offsetsOf(stored), offsetsOf(to)), err
}

func offsetsOf(progress []Progress) []int64 {
	offsets := make([]int64, len(progress))
	for i, p := range progress {
		offsets[i] = p.NextOffset
	}
	return offsets
}

// Slowest returns the partition that is furthest behind, which says how
// complete the whole archive is. It is zero before the sink has saved any.
func Slowest(progress []Progress) Progress {
	var slowest Progress
	for i, p := range progress {
		if i == 0 || p.ReadThrough < slowest.ReadThrough {
			slowest = p
		}
	}
	return slowest
}
