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

// Tally counts stored things.
type Tally struct {
	Messages     int64 `json:"messages"`
	TimelineRows int64 `json:"timelineRows"`
	DeadLetters  int64 `json:"deadLetters"`
}

func (t Tally) String() string {
	if t.DeadLetters == 0 {
		return fmt.Sprintf("%d messages and %d timeline rows", t.Messages, t.TimelineRows)
	}
	return fmt.Sprintf("%d messages, %d timeline rows and %d dead letters", t.Messages, t.TimelineRows, t.DeadLetters)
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
