package archive

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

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
