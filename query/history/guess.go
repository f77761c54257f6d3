package history

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A query takes milliseconds whatever it reads, so bodies are read beside the
// timeline that will ask for them. Only the timeline can put one on a page, and
// a request that has no rows there does not wait for them.

// A guess can outlast its request, so guesses have a limit of their own.
const maxGuesses = 32

// begin starts a read, and returns the function that waits for it. One that fails
// or finds no room gives nothing, and is then done in the usual way.
func begin[T any](store *Store, read func() (T, error)) (wait func() T) {
	wait = sync.OnceValue(func() (nothing T) {
		if !store.guesses.TryAcquire(1) {
			return nothing
		}
		defer store.guesses.Release(1)
		if value, err := read(); err == nil {
			return value
		}
		return nothing
	})
	go wait()
	return wait
}

// guess is made at most once for a page through one conversation, and shared by its cursors.
type guess struct {
	once    sync.Once
	bodies  func() map[bodyKey]versions
	passing func() prefiltered
}

// guessBodies reads the first bodies of a scan through a conversation.
// Nearly always they are those of a member's first rows. It returns nil where they may be large.
func (r *Reading) guessBodies(conv uint64, c schema.MidScan, size int) func() map[bodyKey]versions {
	if large, known := r.store.largeMids.GetIfPresent(conv); known && !large.Overlap(c.MidRange).Empty() {
		return nil
	}
	under := []uint64{conv}
	if r.view.Unfiled {
		under = append(under, archive.Unfiled)
	}
	selects := make([]string, len(under))
	for i, filedUnder := range under {
		selects[i] = fmt.Sprintf("(SELECT %s FROM bodies PREWHERE conv = %d AND %s ORDER BY conv%s, mid%[4]s LIMIT %d)",
			bodyColumns, filedUnder, midsIn(c.MidRange), c.Order(), size)
	}
	return begin(r.store, func() (map[bodyKey]versions, error) {
		rows, err := r.readPlainly(strings.Join(selects, " UNION ALL "), size)
		if err != nil {
			return nil, err
		}
		mids := map[uint64][]int64{}
		for _, row := range rows {
			mids[row.Conv] = append(mids[row.Conv], row.Mid)
		}
		for _, read := range mids {
			// A limit may have cut through the versions of the last mid.
			if len(read) == size {
				c.MidRange = c.Overlap(c.Before(slices.MaxFunc(read, c.Compare)))
			}
		}
		var keys []bodyKey
		for _, mid := range mids[conv] {
			if c.Contains(mid) {
				keys = append(keys, bodyKey{conv, mid})
			}
		}
		found := r.gather(keys, rows)
		if r.cached {
			r.keepBodies(found)
		}
		return found, nil
	})
}

// guessPassing prefilters a whole scan through a conversation, unless it has more bodies than a first range.
func (r *Reading) guessPassing(conv uint64, c schema.MidScan, filter Filter) func() prefiltered {
	type scan struct {
		bodies  uint64
		passing []int64
	}
	query := fmt.Sprintf("SELECT count(), groupArrayIf(mid, passes) FROM (SELECT mid, true%s AS passes FROM bodies PREWHERE %s AND %s LIMIT %d)",
		filter.Conditions(), bodiesIn([]uint64{conv}), midsIn(c.MidRange), firstReach)
	return begin(r.store, func() (prefiltered, error) {
		scans, err := scanPlainly(r, firstReach, query, func(row clickhouse.Rows, s *scan) error { return row.Scan(&s.bodies, &s.passing) })
		if err != nil || scans[0].bodies == firstReach {
			return prefiltered{}, err
		}
		whole := prefiltered{mids: c.MidRange}
		for _, mid := range slices.SortedFunc(slices.Values(scans[0].passing), c.Compare) {
			whole.passing = append(whole.passing, bodyKey{conv, mid})
		}
		return whole, nil
	})
}
