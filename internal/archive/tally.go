package archive

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"wfarchive/schema"
)

// Tally counts stored things.
type Tally struct {
	Messages     int64 `json:"messages"`
	TimelineRows int64 `json:"timelineRows"`
	DeadLetters  int64 `json:"deadLetters"`
}

// Minus returns what t counts beyond another tally.
func (t Tally) Minus(other Tally) Tally {
	return Tally{max(t.Messages-other.Messages, 0), max(t.TimelineRows-other.TimelineRows, 0), max(t.DeadLetters-other.DeadLetters, 0)}
}

func (t Tally) String() string {
	if t.DeadLetters == 0 {
		return fmt.Sprintf("%d messages and %d timeline rows", t.Messages, t.TimelineRows)
	}
	return fmt.Sprintf("%d messages, %d timeline rows and %d dead letters", t.Messages, t.TimelineRows, t.DeadLetters)
}

// CountRemoved counts what is stored though removed, and changes nothing. It
// gives a tally for each of the removals, which share their scans.
func (a *Archive) CountRemoved(ctx context.Context, each ...schema.Removals) ([]Tally, error) {
	ctx, cancel := patiently(clickhouse.Context(ctx, largeConditions))
	defer cancel()
	tallies := make([]Tally, len(each))
	if !slices.ContainsFunc(each, func(r schema.Removals) bool { return r.Horizon() != 0 }) {
		return tallies, nil
	}
	var ofMessage, ofRow []string
	for i, removals := range each {
		s := &sweeper{Archive: a, removals: removals, horizon: removals.Horizon(), dry: true, complete: true, judged: math.MaxUint64}
		if s.horizon == 0 {
			ofMessage, ofRow = append(ofMessage, "0"), append(ofRow, "0")
			continue
		}
		if err := s.sweepStrays(ctx); err != nil {
			return nil, fmt.Errorf("count removed rows: %w", err)
		}
		// The notes that a sweep would write stand in for those that are stored.
		sql := removalSQL{removals, "(SELECT 0 AS mid, 0 AS erased_at)"}
		sql.notes, tallies[i] = "("+sql.notesDue()+")", s.tally
		ofMessage, ofRow = append(ofMessage, "max("+sql.bodies("true", sql.unkept)+")"), append(ofRow, "countIf("+sql.everExposed(ofRows)+")")
	}
	var messages, rows []int64
	err := a.conn.QueryRow(ctx, fmt.Sprintf(`SELECT sumForEach(removed) FROM (SELECT CAST([%s], 'Array(Int64)') AS removed
		FROM bodies PREWHERE %s WHERE deleted_at = 0 GROUP BY conv, mid) SETTINGS optimize_aggregation_in_order = 1`,
		strings.Join(ofMessage, ","), reach(ofBodies, each))).Scan(&messages)
	if err == nil {
		// PREWHERE comes before FINAL, which is sound because it reads only columns of the key.
		err = a.conn.QueryRow(ctx, fmt.Sprintf("SELECT CAST([%s], 'Array(Int64)') FROM timelines FINAL PREWHERE %s",
			strings.Join(ofRow, ","), reach(ofRows, each))).Scan(&rows)
	}
	if err != nil {
		return nil, fmt.Errorf("count removed rows: %w", err)
	}
	for i, count := range messages {
		tallies[i].Messages += count
	}
	for i, count := range rows {
		tallies[i].TimelineRows += count
	}
	return tallies, nil
}

// reach is a cheap condition that holds for all that any of the removals exposes.
func reach(of columns, each []schema.Removals) string {
	var cutoff int64
	for _, removals := range each {
		cutoff = max(cutoff, removals.RetentionHorizon())
	}
	erased := erasedBy(each...)
	if len(erased) == 0 {
		return fmt.Sprint("mid < ", cutoff)
	}
	return fmt.Sprintf("mid < %d OR %s OR mid GLOBAL IN (SELECT mid FROM bodies WHERE %s)", cutoff, among(of.person, erased), among("sender", erased))
}
