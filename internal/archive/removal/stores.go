package removal

import (
	"context"
	"fmt"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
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
		// What is left of each letter is stored before the whole one is deleted.
		before: func(p *plan, ctx context.Context) error { return p.archive.InsertLetters(ctx, p.letters) },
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
	"directory": {
		removed: func(p *plan) string { return p.numbered(entryKey, namedEntries) },
		count:   "SELECT countIf($first), countIf($second) FROM directory FINAL",
		tally:   func(t *Tally) *int64 { return &t.Names },
		before:  func(p *plan, ctx context.Context) error { return p.archive.InsertEntries(ctx, p.nameless) },
	},
	"clears":           {removed: ofUsersWithNoRows("clears")},
	"clear_candidates": {removed: ofUsersWithNoRows("clear_candidates")},
}

func ofUsersWithNoRows(table string) func(*plan) string {
	return func(*plan) string {
		return "user_id GLOBAL NOT IN (SELECT DISTINCT user_id FROM timelines WHERE user_id GLOBAL IN (SELECT user_id FROM " + table + "))"
	}
}

// Tally counts stored things.
type Tally struct {
	Messages     int64 `json:"messages"`
	TimelineRows int64 `json:"timelineRows"`
	DeadLetters  int64 `json:"deadLetters"`
	// Names counts the directory's entries that hold a name or an alias.
	Names int64 `json:"names"`
}

func (t Tally) String() string {
	counts := []string{fmt.Sprint(t.Messages, " messages"), fmt.Sprint(t.TimelineRows, " timeline rows")}
	if t.Names > 0 {
		counts = append(counts, fmt.Sprint(t.Names, " names"))
	}
	if t.DeadLetters > 0 {
		counts = append(counts, fmt.Sprint(t.DeadLetters, " dead letters"))
	}
	last := len(counts) - 1
	return strings.Join(counts[:last], ", ") + " and " + counts[last]
}

// Count counts what is stored though removed.
func Count(ctx context.Context, a *archive.Archive, removals rules.Removals) (Tally, error) {
	removes, _, err := Preview(ctx, a, rules.Removals{Policy: rules.NewPolicy(nil)}, removals, nil)
	return removes, err
}

// Preview counts what is removed after a decision and was not before. If that
// is an erasure, it also counts what holds keep from it.
func Preview(ctx context.Context, a *archive.Archive, before, after rules.Removals, decision *schema.Decision) (removes, held Tally, err error) {
	ctx, cancel := clickhouse.Patiently(clickhouse.WithSettings(ctx, largeLists))
	defer cancel()
	var alone []*schema.Decision
	if decision.GetKind() == schema.Decision_ERASE && len(after.Holds) > 0 {
		alone = append(alone, decision)
	}
	was, becomes := newPlan(a, before, allArrived), newPlan(a, after, allArrived)
	unheld := newPlan(a, rules.Removals{Policy: rules.NewPolicy(alone), Now: after.Now}, allArrived)
	unheld.wider = becomes
	for _, p := range []*plan{was, becomes, unheld} {
		defer p.drop(ctx)
		if err := p.make(ctx); err != nil {
			return removes, held, fmt.Errorf("plan the removal: %w", err)
		}
	}
	for table, s := range stores {
		if s.count == "" {
			continue
		}
		first, second := allOf(s.removed(becomes), "NOT "+s.removed(was)), allOf(s.removed(unheld), "NOT "+s.removed(becomes))
		if anyOf(first, second) == nothing {
			continue
		}
		query := strings.NewReplacer("$first", first, "$second", second,
			"$bodies", anyOf(becomes.reach(ofBodies), unheld.reach(ofBodies)), "$rows", anyOf(becomes.reach(ofRows), unheld.reach(ofRows))).Replace(s.count)
		var gone, kept uint64
		if err := a.QueryRow(ctx, query).Scan(&gone, &kept); err != nil {
			return removes, held, fmt.Errorf("count the removed rows of %s: %w", table, err)
		}
		*s.tally(&removes) += int64(gone)
		*s.tally(&held) += int64(kept)
	}
	return removes, held, nil
}
