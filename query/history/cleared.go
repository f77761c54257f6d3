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
	// last has the highest mid and version of them all.
	last         Row
	oldest       int64
	firstVersion uint64
}

// passCleared extends a window of hidden rows over the hidden rows that follow it.
func (r *Reading) passCleared(t *timeline, c schema.MidScan, read window) (window, error) {
	if len(read.Rows) < clearedRun || r.grantsAny(t.owner, read.Rows) {
		return read, nil
	}
	for reach := firstReach; !c.After(read.Mids).Empty(); reach = grow(reach, reachGrowth, maxReach) {
		next, err := r.measureRange(t, c.After(read.Mids), reach)
		if err != nil {
			return window{}, err
		}
		groups, err := shareRead(r, `SELECT conv_type, conv_target, conv_line, filed_under, at, min(mid), max(mid), min(latest), max(latest)
			FROM (SELECT conv_type, conv_target, conv_line, mid, argMax(conv, version) AS filed_under, argMax(deleted_at, version) AS at, max(version) AS latest`+t.from(next.mids)+`
			GROUP BY conv_type, conv_target, conv_line, mid, placeholder) GROUP BY conv_type, conv_target, conv_line, filed_under, at`,
			func(row clickhouse.Rows, g *likeRows) error {
				last := &g.last
				return row.Scan(&last.Shown.Type, &last.Shown.Target, &last.Shown.Line, &last.Conv, &last.DeletedAt, &g.oldest, &last.Mid, &g.firstVersion, &last.Version)
			})
		if err != nil {
			return window{}, err
		}
		var standing []int64
		for _, g := range groups {
			if !r.surelyHidden(t.owner, g) {
				standing = append(standing, g.oldest, g.last.Mid)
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
	versions := schema.VersionRange{First: g.firstVersion, Last: g.last.Version}
	return r.view.Rules.HidesAll(g.oldest, versions, g.last.DeletedAt) || r.view.Rules.Cleared(g.last.delivery(owner), g.last.Conv)
}
