package deletes

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

const (
	// The first release kept its judge's position under this key, from the first delete on.
	earlierJudgeKey = "judged"
	momentsPerWrite = 100_000
)

// adoptEarlier reads, once, the deletes that the first release stored. Its
// verdicts stand. Its purges get their dates, so that they can be listed and
// rejected, and the deletes that it hid are looked at for purges and clears.
func adoptEarlier(ctx context.Context, store *archive.Archive) error {
	if judged, err := store.State(ctx, earlierJudgeKey); err != nil || len(judged) == 0 {
		return err
	}
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	if err := adoptEmptiedTables(ctx, store); err != nil {
		return err
	}
	inForce, err := store.Rules(ctx)
	if err != nil {
		return err
	}
	purges, err := readBarePurges(ctx, store)
	if err != nil {
		return err
	}
	hidden := newHiddenRows()
	err = store.Each(ctx, func(result clickhouse.Rows) error {
		row, _, err := archive.ScanTimeline(result)
		if err != nil {
			return err
		}
		purges.add(row)
		if inForce.Hides(row.Mid, row.Version, row.DeletedAt) && inForce.TransactionOf(row.Version) == nil {
			hidden.add(row)
		}
		if len(hidden.moments) < momentsPerWrite {
			return nil
		}
		return hidden.flush(ctx, store)
	}, "SELECT "+archive.TimelineFields+` FROM timelines WHERE deleted_at != 0
		UNION ALL SELECT mid, version, deleted_at, '', toInt32(0), '', toInt32(0), false, false, toUInt64(1), conv FROM bodies WHERE deleted_at != 0`)
	if err != nil {
		return err
	}
	if err := hidden.flush(ctx, store); err != nil {
		return err
	}
	if err := store.AddPurges(ctx, purges.described()...); err != nil {
		return err
	}
	return store.SetState(ctx, earlierJudgeKey, nil)
}

// adoptEmptiedTables takes over what the last 30 days' summaries say of rows that left with no delete of their own.
func adoptEmptiedTables(ctx context.Context, store *archive.Archive) error {
	var departed []*schema.DeleteSummary
	err := store.Each(ctx, func(row clickhouse.Rows) error {
		var event []byte
		summary := new(schema.DeleteSummary)
		if err := row.Scan(&event); err != nil {
			return err
		}
		err := summary.UnmarshalVT(event)
		if summary.Rows == 0 {
			departed = append(departed, summary)
		}
		return err
	}, "SELECT event FROM sweeps")
	if err != nil {
		return err
	}
	return store.Judge(ctx, departed)
}

// barePurges are verdicts that were stored as ranges of versions alone, in order.
type barePurges struct {
	ranges []schema.VersionRange
	found  []schema.DeleteSummary
}

func readBarePurges(ctx context.Context, store *archive.Archive) (p barePurges, err error) {
	p.ranges, err = clickhouse.Collect(ctx, store, func(row clickhouse.Rows, r *schema.VersionRange) error { return row.Scan(&r.First, &r.Last) },
		"SELECT first_version, max(last_version) FROM purges GROUP BY first_version HAVING max(last_at) = 0 ORDER BY first_version")
	p.ranges = rules.JoinRanges(p.ranges)
	p.found = make([]schema.DeleteSummary, len(p.ranges))
	return p, err
}

func (p barePurges) add(row *schema.Delivery) {
	i := sort.Search(len(p.ranges), func(i int) bool { return p.ranges[i].Last >= row.Version })
	if i == len(p.ranges) || row.Version < p.ranges[i].First {
		return
	}
	found := &p.found[i]
	found.Add(row.Version, row.Mid, schema.Conversation{}, "")
	found.Began, found.At = min(cmp.Or(found.Began, row.DeletedAt), row.DeletedAt), max(found.At, row.DeletedAt)
}

func (p barePurges) described() (purges []*schema.DeleteSummary) {
	for i, versions := range p.ranges {
		found := &p.found[i]
		found.FirstVersion, found.LastVersion = versions.First, versions.Last
		purges = append(purges, found)
	}
	return purges
}

// hiddenRows rebuilds transactions from their rows: those of one moment, or in MongoDB, and for a body, each alone.
type hiddenRows struct {
	moments    map[[2]uint64]*schema.DeleteSummary
	candidates archive.ClearCandidates
}

func newHiddenRows() *hiddenRows {
	return &hiddenRows{moments: map[[2]uint64]*schema.DeleteSummary{}, candidates: archive.ClearCandidates{}}
}

func (h *hiddenRows) add(row *schema.Delivery) {
	key := [2]uint64{uint64(row.DeletedAt)}
	if row.RowRef != 0 {
		key[1] = row.Version
	}
	if h.moments[key] == nil {
		h.moments[key] = &schema.DeleteSummary{At: row.DeletedAt}
	}
	h.moments[key].Add(row.Version, row.Mid, row.Seen(), row.Owner())
	if row.Resolved() {
		h.candidates.Add(row)
	}
}

func (h *hiddenRows) flush(ctx context.Context, store *archive.Archive) error {
	if err := store.AddDeliberate(ctx, slices.Collect(maps.Values(h.moments))); err != nil {
		return err
	}
	if err := store.AddClearCandidates(ctx, h.candidates); err != nil {
		return err
	}
	*h = *newHiddenRows()
	return nil
}
