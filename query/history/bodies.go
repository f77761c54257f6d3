package history

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/query/cache"
	"wfarchive/schema"
)

// maxCachedBody bounds what one request can draw from the cache, whose sizes it cannot ask for.
const maxCachedBody = 64 << 10

var bodyTally = cache.NewTally("body")

// storedBody is one row of bodies.
type storedBody struct {
	Conv uint64
	*schema.Body
}

// bodyColumns are the columns of bodies that scanBody reads. The conversation
// is left out, since readers take it from the timeline.
const bodyColumns = "conv, mid, version, deleted_at, sender, recipient, content_type, expire_seconds, data, searchable_key"

// scanBody reads bodyColumns.
func scanBody(from clickhouse.Rows, stored *storedBody) error {
	b := new(schema.Body)
	stored.Body = b
	return from.Scan(&stored.Conv, &b.Mid, &b.Version, &b.DeletedAt, &b.Sender, &b.Recipient,
		&b.ContentType, &b.ExpireSeconds, &b.Data, &b.SearchableKey)
}

// bodiesIn selects the bodies of these conversations, filed or not.
func bodiesIn(convs []uint64) string {
	under := append([]uint64{archive.Unfiled}, convs...)
	slices.Sort(under)
	return "conv IN " + clickhouse.List(slices.Compact(under), clickhouse.Number)
}

type bodyKey struct {
	conv uint64
	mid  int64
}

func (k bodyKey) String() string {
	return "b:" + clickhouse.Number(k.conv) + ":" + clickhouse.Number(k.mid)
}

// versions is what is stored under one mid, filed and unfiled. It may lack those that were superseded.
type versions struct {
	stored []*schema.Body
	stamp  int64
}

func (v versions) Size() int   { return (&schema.Batch{Bodies: v.stored}).Footprint() }
func (v versions) Empty() bool { return len(v.stored) == 0 }

func (v versions) Encode() ([]byte, error) {
	encoded, err := (&schema.Batch{Bodies: v.stored}).MarshalVT()
	return binary.BigEndian.AppendUint64(encoded, uint64(v.stamp)), err
}

func decodeVersions(value []byte) (versions, bool) {
	var batch schema.Batch
	end := len(value) - 8
	if end < 0 || batch.UnmarshalVTUnsafe(value[:end]) != nil {
		return versions{}, false
	}
	return versions{batch.Bodies, int64(binary.BigEndian.Uint64(value[end:]))}, true
}

func (r *Reading) stillHolds(key bodyKey, v versions) bool {
	return r.view.Unchanged(v.stamp, archive.Span{Conv: key.conv, Mids: schema.OnlyMid(key.mid)}, archive.Span{Conv: archive.Unfiled, Mids: schema.OnlyMid(key.mid)})
}

// bodies returns the versions under each key, but may leave any to readLarge. If it
// has to ask ClickHouse, it also fetches the keys that ahead gives.
func (r *Reading) bodies(keys []bodyKey, ahead func() []bodyKey) (map[bodyKey]versions, error) {
	if !r.cached {
		return r.readBodies(keys)
	}
	found := make(map[bodyKey]versions, len(keys))
	missing := r.localBodies(keys, found)
	bodyTally.Local.Add(float64(len(keys) - len(missing)))
	if len(missing) == 0 {
		return found, nil
	}
	extra := r.localBodies(ahead(), found)
	cache.Get(r.ctx, r.store.shared, r.view, slices.Concat(missing, extra), func(key bodyKey, value []byte) {
		if v, ok := decodeVersions(value); ok && r.stillHolds(key, v) {
			found[key] = v
			r.store.bodies.Set(key, v)
		}
	})
	isFound := func(key bodyKey) bool { _, ok := found[key]; return ok }
	asked := len(missing)
	missing = slices.DeleteFunc(missing, isFound)
	bodyTally.Redis.Add(float64(asked - len(missing)))
	bodyTally.Miss.Add(float64(len(missing)))
	if len(missing) == 0 {
		return found, nil
	}
	extra = slices.DeleteFunc(extra, func(key bodyKey) bool { return isFound(key) || r.store.isLarge(key) })
	read, err := r.readBodies(append(missing, extra...))
	if err != nil {
		return nil, err
	}
	r.keepBodies(read)
	maps.Copy(found, read)
	return found, nil
}

func (r *Reading) keepBodies(read map[bodyKey]versions) {
	kept := make(map[bodyKey]versions, len(read))
	for key, v := range read {
		if v.Size() <= maxCachedBody {
			kept[key] = v
			r.store.bodies.Set(key, v)
		}
	}
	cache.Put(r.store.shared, r.view, kept)
}

func (r *Reading) localBodies(keys []bodyKey, found map[bodyKey]versions) (missing []bodyKey) {
	for _, key := range keys {
		if v, ok := r.store.bodies.GetIfPresent(key); ok && r.stillHolds(key, v) {
			found[key] = v
		} else {
			missing = append(missing, key)
		}
	}
	return missing
}

// readBodies reads every version in one query. It gives nothing where those are many or large.
func (r *Reading) readBodies(keys []bodyKey) (map[bodyKey]versions, error) {
	if len(keys) == 0 || r.overLimit.Load() || slices.ContainsFunc(keys, r.store.isLarge) {
		return nil, nil
	}
	mids, under := selectKeys(keys)
	rows, err := r.readPlainly("SELECT "+bodyColumns+" FROM bodies PREWHERE "+mids+" WHERE "+under, len(keys))
	switch {
	case errors.Is(err, clickhouse.ErrOverLimit):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return r.gather(keys, rows), nil
}

// selectKeys gives two conditions that together select the rows of the keys.
func selectKeys(keys []bodyKey) (mids, under string) {
	var convs []uint64
	distinct := map[int64]bool{}
	for _, key := range keys {
		convs = append(convs, key.conv)
		distinct[key.mid] = true
	}
	return "mid IN " + clickhouse.List(slices.Sorted(maps.Keys(distinct)), clickhouse.Number), bodiesIn(convs)
}

// gather sorts rows, which must be all that counts for the keys, by key.
func (r *Reading) gather(keys []bodyKey, rows []storedBody) map[bodyKey]versions {
	stored := make(map[bodyKey][]*schema.Body, len(keys))
	for _, row := range rows {
		key := bodyKey{row.Conv, row.Mid}
		stored[key] = append(stored[key], row.Body)
	}
	read := make(map[bodyKey]versions, len(keys))
	for _, key := range keys {
		read[key] = versions{slices.Concat(stored[key], stored[bodyKey{archive.Unfiled, key.mid}]), r.view.Stamp}
	}
	return read
}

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
