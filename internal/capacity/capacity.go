// Package capacity says how much the archive holds, how fast it grows, and what the source can do without.
package capacity

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	countKey = "capacity"
	day      = 24 * time.Hour
	// Whole weeks even out weekends.
	growthSpan = 28 * day
)

// Holdings is what the archive held when it was last counted.
type Holdings struct {
	Counted time.Time `json:"counted"`
	// Messages counts each mid that has a body once, whatever its versions and recipients.
	Messages int64     `json:"messages"`
	Oldest   time.Time `json:"oldest,omitzero"`
	// Bytes is one copy of every table, cold storage included.
	Bytes int64 `json:"bytes"`
	// The growth goes by when the last four weeks' messages were sent, so a copy of history does not count.
	MessagesPerDay float64 `json:"messagesPerDay"`
	BytesPerDay    float64 `json:"bytesPerDay"`
}

// count is what the job stores. A year is counted again only when its rows change.
type count struct {
	Holdings
	Years []year `json:"years"`
}

// year is one partition of the bodies.
type year struct {
	Partition string
	// Rows and Newest show that it has changed.
	Rows, Newest int64
	// Recent counts the messages from the mid Since on.
	Messages, Oldest, Recent, Since int64
}

// Read returns nil until the archive has been counted.
func Read(ctx context.Context, a *archive.Archive) (*Holdings, error) {
	stored, err := archive.LoadState[count](ctx, a, countKey)
	if err != nil || stored.Counted.IsZero() {
		return nil, err
	}
	return &stored.Holdings, nil
}

// Job counts with at most a hundredth of the time.
func Job(a *archive.Archive) stage.Job {
	return stage.Job{Name: "count_messages", Every: time.Minute, Rest: 100, Harm: "the archive's size and growth are out of date",
		Run: func(ctx context.Context) error { return Count(ctx, a, time.Now()) }}
}

// Count writes nothing if the bodies have not changed since earlier that day.
func Count(ctx context.Context, a *archive.Archive, now time.Time) error {
	last, err := archive.LoadState[count](ctx, a, countKey)
	if err != nil {
		return err
	}
	since := now.Add(-growthSpan).Truncate(day)
	years, err := countYears(ctx, a, last.Years, schema.FirstMid(since))
	if err != nil || slices.Equal(years, last.Years) && now.Sub(last.Counted).Abs() < day {
		return err
	}
	h := Holdings{Counted: now.UTC()}
	var recent int64
	for _, y := range years {
		h.Messages, recent = h.Messages+y.Messages, recent+y.Recent
		if oldest := schema.MidTime(y.Oldest); y.Oldest > 0 && (h.Oldest.IsZero() || oldest.Before(h.Oldest)) {
			h.Oldest = oldest
		}
	}
	err = a.EachShard(ctx, func(shard *clickhouse.Client) error {
		bytes, err := clickhouse.One[int64](ctx, shard, "SELECT toInt64(sum(bytes_on_disk)) FROM system.parts WHERE database = currentDatabase() AND active")
		h.Bytes += bytes
		return err
	})
	if err != nil {
		return fmt.Errorf("measure the archive: %w", err)
	}
	if h.Oldest.After(since) {
		since = h.Oldest
	}
	h.MessagesPerDay = float64(recent) / max(float64(now.Sub(since))/float64(day), 1)
	h.BytesPerDay = h.MessagesPerDay * float64(h.Bytes) / float64(max(h.Messages, 1))
	return a.SaveState(ctx, countKey, count{h, years})
}

func countYears(ctx context.Context, a *archive.Archive, known []year, since int64) ([]year, error) {
	// ClickHouse answers this from what it knows of each part.
	years, err := clickhouse.Collect(clickhouse.Polling(ctx), a, func(row clickhouse.Rows, y *year) error { return row.Scan(&y.Partition, &y.Rows, &y.Newest) },
		"SELECT _partition_id, toInt64(count()), max(mid) FROM bodies GROUP BY _partition_id ORDER BY _partition_id")
	if err != nil {
		return nil, fmt.Errorf("list the years of messages: %w", err)
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	for i := range years {
		y := &years[i]
		if y.Newest >= since {
			y.Since = since
		}
		same := func(k year) bool {
			return k.Partition == y.Partition && k.Rows == y.Rows && k.Newest == y.Newest && k.Since == y.Since
		}
		if j := slices.IndexFunc(known, same); j >= 0 {
			*y = known[j]
			continue
		}
		// In the table's own order this needs no memory. A body with no conversation waits in
		// partition 0, where its delete stays for good, so deletes do not count.
		err := a.QueryRow(ctx, `SELECT toInt64(count()), minIf(mid, mid > 0), toInt64(countIf(mid >= ?))
			FROM (SELECT conv, mid FROM bodies WHERE _partition_id = ? AND deleted_at = 0 GROUP BY conv, mid)
			SETTINGS optimize_aggregation_in_order = 1, max_threads = 1`, since, y.Partition).Scan(&y.Messages, &y.Oldest, &y.Recent)
		if err != nil {
			return nil, fmt.Errorf("count the messages: %w", err)
		}
	}
	return years, nil
}
