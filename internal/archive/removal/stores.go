package removal

import (
	"context"
	"fmt"

	"wfarchive/internal/archive"
)

// store says how removal reaches one of the personal archive.Stores. Previews count, and passes delete, by the same condition.
type store struct {
	// removed selects the rows that go.
	removed func(*plan) string
	// count, if the rows are worth telling, is a query for how many things meet
	// the conditions $first and $second. $bodies and $rows narrow those two tables down cheaply.
	count string
	tally func(*Tally) *int64
	// before, if set, runs ahead of the delete.
	before func(*plan, context.Context) error
}

// stores yields the personal ones by table, in the order of removal.
func stores(yield func(string, store) bool) {
	for _, s := range archive.Stores {
		if s.Personal && !yield(s.Table, byTable[s.Table]) {
			return
		}
	}
}

var byTable = map[string]store{
	"bodies": {
		removed: (*plan).bodies,
		count: `SELECT sum(first), sum(second) FROM (SELECT max(toUInt8($first)) AS first, max(toUInt8($second)) AS second
			FROM bodies PREWHERE $bodies WHERE deleted_at = 0 GROUP BY conv, mid) SETTINGS optimize_aggregation_in_order = 1`,
		tally: func(t *Tally) *int64 { return &t.Messages },
	},
	// Each flag tells a word of its message.
	"watch_flags": {removed: func(p *plan) string {
		return fmt.Sprintf("mid < %d AND mid GLOBAL NOT IN (SELECT mid FROM bodies WHERE mid GLOBAL IN (SELECT mid FROM watch_flags))", p.Horizon())
	}},
	"dead_letters": {
		removed: func(p *plan) string { return p.numbered(letterKey, deadLetters) },
		count:   "SELECT countIf($first), countIf($second) FROM dead_letters",
		tally:   func(t *Tally) *int64 { return &t.DeadLetters },
		before:  (*plan).keepRestOfLetters,
	},
	// Its resolved copies go too, which otherwise stay for an hour or more.
	"unplaced": {
		removed: func(p *plan) string { return p.numbered(pendingKey, pendingRows) },
		count:   "SELECT countIf($first), countIf($second) FROM unplaced FINAL WHERE NOT settled",
		tally:   func(t *Tally) *int64 { return &t.TimelineRows },
	},
	"timelines": {
		removed: (*plan).rows,
		// PREWHERE comes before FINAL, which is sound because it reads only columns of the key.
		count: "SELECT countIf($first), countIf($second) FROM timelines FINAL PREWHERE $rows",
		tally: func(t *Tally) *int64 { return &t.TimelineRows },
	},
	"clears":           {removed: ofUsersWithNoRows("clears")},
	"clear_candidates": {removed: ofUsersWithNoRows("clear_candidates")},
}

func ofUsersWithNoRows(table string) func(*plan) string {
	return func(*plan) string {
		return "user_id GLOBAL NOT IN (SELECT DISTINCT user_id FROM timelines WHERE user_id GLOBAL IN (SELECT user_id FROM " + table + "))"
	}
}
