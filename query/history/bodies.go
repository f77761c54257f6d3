package history

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/query/cache"
	"wfarchive/schema"
)

const (
	// maxCachedBody bounds what one request can draw from the cache, whose sizes it cannot ask for.
	maxCachedBody = 64 << 10
)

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
