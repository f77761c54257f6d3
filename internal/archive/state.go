package archive

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// State returns a named value, or nil if it was never set.
func (a *Archive) State(ctx context.Context, key string) ([]byte, error) {
	var value []byte
	err := a.QueryRow(ctx, "SELECT value FROM state FINAL WHERE key = ?", key).Scan(&value)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("read state %s: %w", key, err)
	}
	return value, nil
}

// SetState replaces a named value in one step.
func (a *Archive) SetState(ctx context.Context, key string, value []byte) error {
	return clickhouse.Insert(ctx, a, "state", [][]byte{value},
		clickhouse.Col("key", func([]byte) string { return key }),
		clickhouse.Col("value", func(value []byte) []byte { return value }))
}

// SwapState is SetState for a value that is still from, as AdvanceProgress is for positions.
func (a *Archive) SwapState(ctx context.Context, key string, from, to []byte) (swapped bool, err error) {
	err = a.insertIf(ctx, "state", "key String, value String", []string{"(" + clickhouse.Text(key) + ", " + clickhouse.Text(string(to)) + ")"},
		"(SELECT argMax(value, updated_at) FROM state WHERE key = "+clickhouse.Text(key)+") = "+clickhouse.Text(string(from)))
	if err != nil {
		return false, err
	}
	stored, err := a.State(ctx, key)
	return bytes.Equal(stored, to), err
}

// insertIf writes rows of SQL literals if a condition holds. columns lists their names and types.
func (a *Archive) insertIf(ctx context.Context, table, columns string, rows []string, condition string) error {
	ctx, cancel := context.WithTimeout(clickhouse.Polling(ctx), clickhouse.InsertTimeout)
	defer cancel()
	var names []string
	for column := range strings.SplitSeq(columns, ",") {
		names = append(names, strings.Fields(column)[0])
	}
	err := a.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM values('%s', %s) WHERE %s",
		table, strings.Join(names, ", "), columns, strings.Join(rows, ", "), condition))
	if err != nil {
		return fmt.Errorf("write %s: %w", table, err)
	}
	return nil
}

// LoadState decodes a named value of JSON. It is zero if it was never set.
func LoadState[T any](ctx context.Context, a *Archive, key string) (value T, err error) {
	text, err := a.State(ctx, key)
	if err != nil || len(text) == 0 {
		return value, err
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("read state %s: %w", key, err)
	}
	return value, nil
}

// SaveState is SetState for what LoadState reads.
func (a *Archive) SaveState(ctx context.Context, key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return a.SetState(ctx, key, text)
}

const troublePrefix = "trouble/"

// PostTrouble tells other processes the trouble of a job or stage. Nil takes it
// down, and writes nothing if none is posted.
func (a *Archive) PostTrouble(ctx context.Context, name string, trouble *fault.Trouble) error {
	key := troublePrefix + name
	if trouble == nil {
		posted, err := a.State(ctx, key)
		if err != nil || len(posted) == 0 {
			return err
		}
		return a.SetState(ctx, key, nil)
	}
	return a.SaveState(ctx, key, trouble)
}

// PostedTroubles returns, by name, those posted no longer ago than maxAge.
func (a *Archive) PostedTroubles(ctx context.Context, maxAge time.Duration) (map[string]fault.Trouble, error) {
	troubles := map[string]fault.Trouble{}
	err := a.Each(ctx, func(row clickhouse.Rows) error {
		var key string
		var value []byte
		if err := row.Scan(&key, &value); err != nil {
			return err
		}
		var trouble fault.Trouble
		if err := json.Unmarshal(value, &trouble); err != nil {
			return err
		}
		troubles[strings.TrimPrefix(key, troublePrefix)] = trouble
		return nil
	}, "SELECT key, value FROM state FINAL WHERE startsWith(key, ?) AND value != '' AND updated_at > now64(6) - toIntervalMillisecond(?)",
		troublePrefix, maxAge.Milliseconds())
	return troubles, err
}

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
