package history

import (
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A window with this many rows, all hidden, is taken to begin a cleared conversation.
const clearedRun = 128

// likeRows sums up the rows of one conversation that were deleted at one moment, or not at all.
type likeRows struct {
	conv           uint64
	deletedAt      int64
	oldest, newest int64
	versions       schema.VersionRange
}

// passCleared stretches a window of hidden rows over the hidden rows that follow it.
func (r *Reading) passCleared(t *timeline, c schema.MidScan, read window) (window, error) {
	if len(read.Rows) < clearedRun || r.grantsAny(t.owner, read.Rows) {
		return read, nil
	}
	for reach := firstReach; !c.After(read.Mids).Empty(); reach = grow(reach, reachGrowth, maxReach) {
		next, err := r.survey(t, c.After(read.Mids), reach)
		if err != nil {
			return window{}, err
		}
		groups, err := shareRead(r, `SELECT home, at, min(mid), max(mid), min(latest), max(latest)
			FROM (SELECT mid, argMax(conv, version) AS home, argMax(deleted_at, version) AS at, max(version) AS latest`+t.from(next.mids)+`
			GROUP BY conv_type, conv_target, conv_line, mid, placeholder) GROUP BY home, at`,
			func(row clickhouse.Rows, g *likeRows) error {
				return row.Scan(&g.conv, &g.deletedAt, &g.oldest, &g.newest, &g.versions.First, &g.versions.Last)
			})
		if err != nil {
			return window{}, err
		}
		var standing []int64
		for _, g := range groups {
			if !r.surelyHidden(t.owner, g) {
				standing = append(standing, g.oldest, g.newest)
			}
		}
		if len(standing) > 0 {
			read.Mids = c.Before(slices.MinFunc(standing, c.Compare))
			break
		}
		read.Mids = read.Mids.Join(next.mids)
	}
	return read, nil
}

func (r *Reading) surelyHidden(owner string, g likeRows) bool {
	mids := schema.MidRange{From: g.oldest, To: g.newest + 1}
	return r.view.Ledger.HidesAll(g.oldest, g.versions, g.deletedAt) || r.view.Ledger.ClearedAll(owner, g.conv, mids, g.versions.Last, g.deletedAt)
}
