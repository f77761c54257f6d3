package archive

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// History is the states of one row of the directory, in turn. Their ChangedAt never goes back.
type History []*schema.Entry

// Histories reads the rows of the directory whose keys meet a condition. It judges no erasure.
func (a *Archive) Histories(ctx context.Context, condition string, tables ...clickhouse.Table) (map[schema.EntryKey]History, error) {
	histories := map[schema.EntryKey]History{}
	err := a.EachUnlogged(ctx, nil, func(row clickhouse.Rows) error {
		e, err := ScanEntry(row)
		if err != nil {
			return err
		}
		history := histories[e.Key()]
		if len(history) > 0 {
			e.ChangedAt = max(e.ChangedAt, history[len(history)-1].ChangedAt)
		}
		histories[e.Key()] = append(history, e)
		return nil
	}, "SELECT "+EntryFields+" FROM directory FINAL WHERE "+condition+" ORDER BY version, changed_at", tables...)
	if err != nil {
		return nil, fmt.Errorf("read the directory: %w", err)
	}
	return histories, nil
}

// MidAt returns the first mid of a time in Unix milliseconds.
func MidAt(millis int64) int64 { return schema.FirstMid(time.UnixMilli(millis)) }

// At returns the state when a mid was sent, which is the first one for any time before that. It is nil for no history.
func (h History) At(mid int64) *schema.Entry {
	if len(h) == 0 {
		return nil
	}
	later := sort.Search(len(h), func(i int) bool { return MidAt(h[i].ChangedAt) > mid })
	return h[max(later-1, 0)]
}

// while returns the times in which the state passed a test.
func (h History) while(test func(*schema.Entry) bool) (times []schema.MidRange) {
	for i, e := range h {
		mids := schema.MidRange{To: math.MaxInt64}
		if i > 0 {
			mids.From = MidAt(e.ChangedAt)
		}
		if i+1 < len(h) {
			mids.To = MidAt(h[i+1].ChangedAt)
		}
		if test(e) {
			times = append(times, mids)
		}
	}
	return times
}

// stays reads a member's history. Where only a later joining shows that a stay ended, it lasts until then.
func (h History) stays() (stays []schema.MidRange) {
	for i, e := range h {
		last, from := len(stays)-1, MidAt(e.JoinedAt)
		switch {
		case i == 0:
			stays = append(stays, schema.MidRange{From: from, To: math.MaxInt64})
		case e.JoinedAt > h[i-1].JoinedAt:
			stays[last].To = min(stays[last].To, from)
			stays = append(stays, schema.MidRange{From: from, To: math.MaxInt64})
		case h[i-1].Gone() && !e.Gone():
			stays = append(stays, schema.MidRange{From: MidAt(e.ChangedAt), To: math.MaxInt64})
		}
		if e.Gone() {
			current := &stays[len(stays)-1]
			current.To = min(current.To, MidAt(e.ChangedAt+1))
		}
	}
	return stays
}

// destroyedUsers are the entries that end a user, or give their id to someone new. A row that merely
// left the table is none of them: tools that import users delete rows and write them again.
const destroyedUsers = "directory WHERE kind = 'user' AND (ended OR joined_at != 0)"

func (a *Archive) readDestroyed(ctx context.Context) (map[string]int64, error) {
	destroyed := map[string]int64{}
	return destroyed, a.Each(ctx, func(row clickhouse.Rows) error {
		var user string
		var at int64
		err := row.Scan(&user, &at)
		destroyed[user] = at
		return err
	}, "SELECT id, max(if(ended, changed_at, joined_at - 1)) FROM "+destroyedUsers+" GROUP BY id")
}

// announceDestroyed follows the write of some entries, so that no cache shows an id's next holder what came before.
func (a *Archive) announceDestroyed(ctx context.Context, entries []*schema.Entry) error {
	if !slices.ContainsFunc(entries, func(e *schema.Entry) bool { return e.Kind == schema.Entry_USER && (e.Ended || e.JoinedAt != 0) }) {
		return nil
	}
	return a.AnnounceAll(ctx)
}
