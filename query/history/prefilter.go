package history

import (
	"fmt"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/match"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// The queries here let ClickHouse pass over long runs of mids that cannot be
// on the page. They decide nothing: whatever they keep is judged in full.

const (
	// A scan covers this many timeline rows at first, and more with each step.
	firstReach  = 16 << 10
	maxReach    = 1 << 20
	reachGrowth = 8
	// A scan ends early once this many bodies have passed.
	maxPassing = 4 << 10
)

func grow(size, factor, limit int) int { return min(size*factor, limit) }

// scanRange is a leading part of a scan.
type scanRange struct {
	mids schema.MidRange
	// filled is the part of mids that has rows, and convs are the conversations that hold their bodies.
	filled schema.MidRange
	convs  []uint64
}

// measureRange finds the range of about reach rows, which bounds the cost of a scan.
func (r *Reading) measureRange(t *timeline, c schema.MidScan, reach int) (scanRange, error) {
	type summary struct {
		rows      uint64
		low, high int64
		convs     []uint64
	}
	// Most timelines fit in a first range, and finding that out needs no order.
	tries := []string{t.leading(c, reach)}
	if reach == firstReach {
		tries = slices.Insert(tries, 0, " LIMIT "+clickhouse.Number(firstReach))
	}
	var s summary
	for _, clauses := range tries {
		query := "SELECT count(), min(mid), max(mid), groupUniqArray(conv) FROM (SELECT mid, conv" + t.from(c.MidRange) + clauses + ")"
		summaries, err := shareRead(r, query, func(row clickhouse.Rows, s *summary) error { return row.Scan(&s.rows, &s.low, &s.high, &s.convs) })
		if err != nil {
			return scanRange{}, err
		}
		s = summaries[0]
		if s.rows < uint64(reach) {
			break
		}
	}
	mids := c.MidRange
	switch {
	case s.rows < uint64(reach):
	case s.low == s.high:
		return r.measureRange(t, c, 2*reach)
	case c.Descending:
		mids = c.Before(s.low)
	default:
		mids = c.Before(s.high)
	}
	return scanRange{mids, mids.Overlap(schema.MidRange{From: s.low, To: s.high + 1}), s.convs}, nil
}

// Filter selects messages by their current version. What is unset selects all.
type Filter struct {
	ContentType *int32
	Sender      string
	// Keyword is one literal phrase, looked for in the searchable key alone.
	Keyword string
}

// Matches reports whether one version of a message passes the filter.
func (f Filter) Matches(body *schema.Body) bool {
	return (f.ContentType == nil || body.ContentType == *f.ContentType) &&
		(f.Sender == "" || body.Sender == f.Sender) &&
		(f.Keyword == "" || !wildfire.IsPlaceholder(body.ContentType) && match.Phrase(f.Keyword).Matches(body.SearchableKey))
}

// Conditions gives SQL on bodies that holds for every version that Matches.
// Each condition starts with AND.
func (f Filter) Conditions() string {
	var sql string
	if f.ContentType != nil {
		sql += " AND content_type = " + clickhouse.Number(int64(*f.ContentType))
	}
	if f.Sender != "" {
		sql += " AND sender = " + clickhouse.Text(f.Sender)
	}
	if f.Keyword != "" {
		sql += " AND " + archive.KeyMayHold(f.Keyword)
	}
	return sql
}

// Consulting the index, and a second thread, cost more than scanning the first range of one conversation.
const byIndex = ` SETTINGS use_skip_indexes = 1, use_skip_indexes_on_data_read = 0, query_plan_direct_read_from_text_index = 0,
	ignore_data_skipping_indices = 'by_mid,by_character,by_arrival',
	max_threads = 2, merge_tree_min_rows_for_concurrent_read = 1, merge_tree_min_bytes_for_concurrent_read = 1`

// prefiltered holds, in the order of reading, the messages within mids that may pass a filter.
type prefiltered struct {
	mids    schema.MidRange
	passing []bodyKey
}

// prefilterRange prefilters the bodies of the next range.
func (r *Reading) prefilterRange(s *timelineCursor, c schema.MidScan, filter Filter) (prefiltered, error) {
	shown, single := s.single()
	filedUnder := timelineKey{s.owner, shown}.conv()
	guessing := single && !r.scansLarge()
	if guessing {
		s.guess.once.Do(func() { s.guess.passing = r.guessPassing(filedUnder, c, filter) })
	}
	next, err := r.measureRange(s.timeline, c, s.reach)
	if err != nil || len(next.convs) == 0 {
		return prefiltered{mids: next.mids}, err
	}
	if guessing && next.mids == c.MidRange && slices.Equal(next.convs, []uint64{filedUnder}) {
		if whole := s.guess.passing(); whole.mids == c.MidRange {
			whole.passing = slices.DeleteFunc(slices.Clone(whole.passing), func(key bodyKey) bool { return !next.filled.Contains(key.mid) })
			return whole, nil
		}
	}
	conditions, settings := filter.Conditions(), ""
	if len(archive.Sought(filter.Keyword)) > 1 && (!single || s.reach > firstReach) {
		conditions, settings = conditions+" AND "+archive.TextMayHold(filter.Keyword), byIndex
	}
	if s.crowded {
		conditions += " AND mid IN (SELECT mid" + s.from(next.filled) + ")"
	}
	rest := fmt.Sprintf(" WHERE true%s ORDER BY mid%s LIMIT %d%s", conditions, c.Order(), maxPassing, settings)
	passing, err := r.scanKeys(bodiesIn(next.convs)+" AND "+midsIn(next.filled), rest, s.reach)
	if len(passing) == maxPassing {
		s.crowded = true
		return prefiltered{c.Through(passing[maxPassing-1].mid), passing}, err
	}
	s.reach = grow(s.reach, reachGrowth, maxReach)
	return prefiltered{next.mids, passing}, err
}

// prefilter reads the rows of the next messages of which any version passes the filter.
func (r *Reading) prefilter(s *timelineCursor, c schema.MidScan, filter Filter) (read window, err error) {
	if !s.prefiltered.mids.Contains(c.First()) {
		if s.prefiltered, err = r.prefilterRange(s, c, filter); err != nil {
			return window{}, err
		}
	}
	c.MidRange = c.Overlap(s.prefiltered.mids)
	start, _ := slices.BinarySearchFunc(s.prefiltered.passing, c.First(), func(key bodyKey, mid int64) int { return c.Compare(key.mid, mid) })
	keys := s.prefiltered.passing[start:]
	if len(keys) > s.size {
		keys = keys[:s.size]
		c.MidRange = c.Overlap(c.Through(keys[s.size-1].mid))
	}
	read.Mids = c.MidRange
	if len(keys) == 0 {
		return read, nil
	}
	if s.early == nil {
		first := keys[:min(len(keys), s.wanted+slack/4)]
		s.early = begin(r.store, func() (map[bodyKey]versions, error) { return r.bodies(first, func() []bodyKey { return nil }) })
	}
	read.Rows, err = r.readRows(s.timeline, c.MidRange, " AND mid IN "+clickhouse.List(keys, func(key bodyKey) string { return clickhouse.Number(key.mid) }))
	return read, err
}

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
