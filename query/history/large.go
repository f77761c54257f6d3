package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/localcache"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Nearly every message is small and has one version, so a page first reads plainly: all rows of its
// mids, in one query, under limits that cost nothing. A bot's reply that was edited 10,000 times, or a
// body of 16 MB, makes that query fail early. The page then asks for the sizes, and reads only
// the versions that count, as far as they fit. The node remembers the place, and skips the plain read there.

const (
	// The limits of a plain read: ClickHouse's memory, the rows for each message, and a few rows more.
	plainMemory          = 64 << 20
	plainRows, spareRows = 4, 64
	// A plain scan may also read this much for each timeline row.
	scanBytesPerRow = 512
	// largeBody is a size at which a read-ahead can pass pageBytes.
	largeBody = pageBytes / (2 * readAhead)
	// maxHugeReads is how many requests may each hold several pages' worth of bytes.
	maxHugeReads = 2

	maxHints = 10_000
	hintLife = 10 * time.Minute
)

// BodyBytes is the size of a row of bodies, which ClickHouse can tell without reading the text.
const BodyBytes = "(data.size + searchable_key.size)"

// versionKind sorts the rows of bodies so that readers need only the newest of each kind:
// rules.Rules.Current chooses among those, and every recipient counts.
var versionKind = fmt.Sprintf("conv, mid, deleted_at != 0, content_type IN (%d, %d), recipient", wildfire.RecallType, wildfire.DeleteType)

// NotSuperseded gives a condition for PREWHERE that drops, of some rows of bodies, those that a newer one of their
// kind replaces. It names what to drop, so a write or a merge between its two reads can take nothing that counts.
func NotSuperseded(rows string) string {
	return fmt.Sprintf(`(%[1]s, version) NOT IN (SELECT %[1]s, arrayJoin(arrayPopBack(arraySort(groupUniqArray(version))))
		FROM bodies PREWHERE %s GROUP BY %[1]s)`, versionKind, rows)
}

var (
	plainSettings = readSettingsWith(clickhouse.Settings{"max_memory_usage": plainMemory})
	// A block is held whole, with all the rows of its granules.
	largeSettings = readSettingsWith(clickhouse.Settings{"max_block_size": 256})
)

func newHints[K comparable, V any]() *localcache.Cache[K, V] {
	return localcache.New[K](localcache.Options[V]{Max: maxHints, Life: localcache.For[V](hintLife)})
}

func (s *Store) isLarge(key bodyKey) bool {
	mids, known := s.largeMids.GetIfPresent(key.conv)
	return known && mids.Contains(key.mid)
}

func (s *Store) noteLarge(key bodyKey) {
	mids := schema.OnlyMid(key.mid)
	if known, found := s.largeMids.GetIfPresent(key.conv); found {
		mids = mids.Join(known)
	}
	s.largeMids.Set(key.conv, mids)
}

// readPlainly reads the bodyColumns of about count messages, or fails with clickhouse.ErrOverLimit.
func (r *Reading) readPlainly(query string, count int) ([]storedBody, error) {
	rows, bytes := 0, 0
	read, err := shareReadWith(r, plainSettings, query, func(from clickhouse.Rows, stored *storedBody) error {
		if err := scanBody(from, stored); err != nil {
			return err
		}
		rows++
		bytes += stored.Footprint()
		if rows > plainRows*count+spareRows || bytes > pageBytes {
			return clickhouse.ErrOverLimit
		}
		return nil
	})
	if errors.Is(err, clickhouse.ErrOverLimit) {
		r.overLimit.Store(true)
	}
	return read, err
}

// readLarge reads the versions that count for the first keys: those of one mid, and on
// until they fill a page. It also notes which of the keys ahead are large.
func (r *Reading) readLarge(keys, ahead []bodyKey) (map[bodyKey]versions, error) {
	sizes, err := r.measure(slices.Concat(keys, ahead))
	if err != nil {
		return nil, err
	}
	fit, bytes := 0, 0
	for ; fit < len(keys) && (bytes <= pageBytes || keys[fit].mid == keys[fit-1].mid); fit++ {
		bytes += sizes[keys[fit].mid]
	}
	if bytes > 2*pageBytes {
		if err := r.awaitHugeRead(); err != nil {
			return nil, err
		}
	}
	mids, under := selectKeys(keys[:fit])
	selected := mids + " AND " + under
	rows, err := shareReadWith(r, largeSettings, "SELECT "+bodyColumns+" FROM bodies PREWHERE "+selected+" AND "+NotSuperseded(selected), scanBody)
	if err != nil {
		return nil, err
	}
	read := r.gather(keys[:fit], rows)
	if r.cached {
		r.keepBodies(read)
	}
	return read, nil
}

// measure gives by mid the bytes of the versions that count, and notes the keys that are large.
func (r *Reading) measure(keys []bodyKey) (map[int64]int, error) {
	type kind struct {
		mid         int64
		rows, bytes uint64
	}
	mids, under := selectKeys(keys)
	query := fmt.Sprintf("SELECT mid, count(), argMax(%s, version) FROM bodies PREWHERE %s AND %s GROUP BY %s", BodyBytes, mids, under, versionKind)
	kinds, err := shareRead(r, query, func(row clickhouse.Rows, k *kind) error { return row.Scan(&k.mid, &k.rows, &k.bytes) })
	sizes, large := map[int64]int{}, map[int64]bool{}
	for _, k := range kinds {
		sizes[k.mid] += int(k.bytes)
		large[k.mid] = large[k.mid] || k.rows > plainRows || k.rows*k.bytes > largeBody
	}
	for _, key := range keys {
		if large[key.mid] {
			r.store.noteLarge(key)
		}
	}
	return sizes, err
}

// awaitHugeRead takes one of the node's turns for huge bodies, until the request ends.
func (r *Reading) awaitHugeRead() error {
	if r.readsHuge {
		return nil
	}
	if err := r.store.hugeReads.Acquire(r.ctx, 1); err != nil {
		return err
	}
	r.readsHuge = true
	context.AfterFunc(r.ctx, func() { r.store.hugeReads.Release(1) })
	return nil
}

// scansLarge reports whether a plain scan for this user has lately gone over its limits.
func (r *Reading) scansLarge() bool {
	_, large := r.store.largeScans.GetIfPresent(r.user)
	return large
}

// scanPlainly scans every version of about reach messages, or fails with clickhouse.ErrOverLimit.
func scanPlainly[T any](r *Reading, reach int, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	limits := clickhouse.Settings{"max_memory_usage": plainMemory + reach*scanBytesPerRow, "max_bytes_to_read": pageBytes + reach*scanBytesPerRow}
	values, err := shareReadWith(r, readSettingsWith(limits), query, scan)
	if errors.Is(err, clickhouse.ErrOverLimit) {
		r.store.largeScans.Set(r.user, struct{}{})
	}
	return values, err
}

// scanKeys lists the keys of some rows of bodies, which the rest of the query filters. Where
// there is too much text, it passes over the earlier versions of messages that have many.
func (r *Reading) scanKeys(rows, rest string, reach int) ([]bodyKey, error) {
	const selectKeys = "SELECT conv, mid FROM bodies PREWHERE "
	scan := func(row clickhouse.Rows, key *bodyKey) error { return row.Scan(&key.conv, &key.mid) }
	if !r.scansLarge() {
		if keys, err := scanPlainly(r, reach, selectKeys+rows+rest, scan); !errors.Is(err, clickhouse.ErrOverLimit) {
			return keys, err
		}
	}
	edited := fmt.Sprintf("%[1]s AND mid IN (SELECT mid FROM bodies PREWHERE %[1]s GROUP BY mid HAVING count() > %d)", rows, plainRows)
	return shareReadWith(r, largeSettings, selectKeys+rows+" AND "+NotSuperseded(edited)+rest, scan)
}
