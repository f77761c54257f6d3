package archive

import (
	"context"
	"maps"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Owner has a timeline: a user, or else a super group.
type Owner struct{ User, SuperGroup string }

// ClearCandidate is a timeline that lost rows, in a span of time and versions.
type ClearCandidate struct {
	Owner
	FirstAt, LastAt int64
	Versions        schema.VersionRange
	FromMongo       bool
}

// ClearCandidates gathers them from the rows of a write, for a job to look at.
type ClearCandidates map[Owner]*ClearCandidate

// Add takes in the rows that are deletes.
func (all ClearCandidates) Add(rows ...*schema.Delivery) {
	for _, row := range rows {
		if row.DeletedAt == 0 {
			continue
		}
		owner := Owner{User: row.User}
		if row.SuperGroup {
			owner.SuperGroup = row.ShownTarget
		}
		all.Join(ClearCandidate{owner, row.DeletedAt, row.DeletedAt, schema.VersionRange{First: row.Version, Last: row.Version}, row.RowRef != 0})
	}
}

// Join keeps one candidate for each owner.
func (all ClearCandidates) Join(next ClearCandidate) {
	c := all[next.Owner]
	if c == nil {
		all[next.Owner] = new(next)
		return
	}
	c.FirstAt, c.LastAt = min(c.FirstAt, next.FirstAt), max(c.LastAt, next.LastAt)
	c.Versions = schema.VersionRange{First: min(c.Versions.First, next.Versions.First), Last: max(c.Versions.Last, next.Versions.Last)}
	c.FromMongo = c.FromMongo || next.FromMongo
}

// AddClearCandidates follows the write of their rows.
func (a *Archive) AddClearCandidates(ctx context.Context, all ClearCandidates) error {
	return clickhouse.Insert(ctx, a, "clear_candidates", slices.Collect(maps.Values(all)),
		clickhouse.Col("user_id", func(c *ClearCandidate) string { return c.User }),
		clickhouse.Col("super_group", func(c *ClearCandidate) string { return c.SuperGroup }),
		clickhouse.Col("first_at", func(c *ClearCandidate) int64 { return c.FirstAt }),
		clickhouse.Col("last_at", func(c *ClearCandidate) int64 { return c.LastAt }),
		clickhouse.Col("first_version", func(c *ClearCandidate) uint64 { return c.Versions.First }),
		clickhouse.Col("last_version", func(c *ClearCandidate) uint64 { return c.Versions.Last }),
		clickhouse.Col("from_mongo", func(c *ClearCandidate) bool { return c.FromMongo }))
}
