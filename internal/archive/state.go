package archive

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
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
