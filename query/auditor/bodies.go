package auditor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/query/history"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	// A batch is bounded both ways. At most two are in memory at once.
	batchKeys, batchBytes = 8000, 16 << 20
	// A message with more versions than this, or with several that fill a page, is abridged.
	maxListed = 20
)

var (
	plainRead = clickhouse.Settings{"use_skip_indexes": 0, "max_memory_usage": 8 * batchBytes}
	// A block is held whole, with all the rows of its granules.
	largeRead = clickhouse.Settings{"use_skip_indexes": 0, "max_block_size": 256}
)

// batch is the versions of some messages.
type batch struct {
	keys   []Key
	bodies []*schema.Body
	// abridged are the messages of which only the versions that count were read.
	abridged map[int64]extent
	// large is set if a plain read would not have done, and so may not do for the next batch.
	large bool
	err   error
}

// extent is what is stored under one mid.
type extent struct {
	// contents are the versions that are no placeholders.
	versions, contents uint64
	bytes, largest     uint64
}

func (e extent) tooLarge() bool {
	return e.versions > maxListed || e.versions > 1 && e.bytes > pageBytes
}

// keyed selects every row of some messages. An unfiled one may belong to any conversation.
type keyed struct {
	condition string
	tables    []clickhouse.Table
}

func rowsAt(keys []Key) keyed {
	var convs []uint64
	var mids, unfiled []int64
	for _, key := range keys {
		convs, mids = append(convs, key.Conv, 0), append(mids, key.Mid, key.Mid)
		if key.Conv == 0 {
			unfiled = append(unfiled, key.Mid)
		}
	}
	condition := "(conv, mid) IN keys"
	if unfiled != nil {
		condition = "(" + condition + " OR mid IN " + clickhouse.List(unfiled, clickhouse.Number) + ")"
	}
	return keyed{condition, []clickhouse.Table{clickhouse.Keys("mids", mids), clickhouse.Pairs("keys", convs, mids)}}
}

// from gives the FROM clause, with further conditions that are tested before any text is read.
func (k keyed) from(further string) string {
	// The mids alone rule out most parts, which the pairs do not.
	return " FROM bodies PREWHERE mid IN mids" + further + " WHERE " + k.condition
}

// fetch starts to read the first keys: a batch, or fewer if their messages are large.
func (s *Selection) fetch(ctx context.Context, keys []Key, large bool) <-chan batch {
	if len(keys) == 0 {
		return nil
	}
	keys = keys[:min(batchKeys, len(keys))]
	done := make(chan batch, 1)
	go func() {
		if !large {
			if read := s.readPlainly(ctx, keys); !errors.Is(read.err, clickhouse.ErrOverLimit) {
				done <- read
				return
			}
		}
		read, err := s.readLarge(ctx, keys)
		read.err = err
		done <- read
	}()
	return done
}

// readPlainly reads every version in one query, or fails with clickhouse.ErrOverLimit.
func (s *Selection) readPlainly(ctx context.Context, keys []Key) batch {
	read, rows := batch{keys: keys}, rowsAt(keys)
	extents, bytes := make(map[int64]extent, len(keys)), 0
	read.err = s.reader.each(ctx, "SELECT "+archive.BodyFields+rows.from(""), plainRead, func(row clickhouse.Rows) error {
		body, err := archive.ScanBody(row)
		if err != nil {
			return err
		}
		e := extents[body.Mid]
		e.versions++
		e.bytes += uint64(body.Footprint())
		extents[body.Mid] = e
		bytes += body.Footprint()
		if bytes > batchBytes || e.tooLarge() {
			return clickhouse.ErrOverLimit
		}
		read.bodies = append(read.bodies, body)
		return nil
	}, rows.tables...)
	return read
}

// readLarge asks for the sizes first, and reads as many keys as fill a batch.
func (s *Selection) readLarge(ctx context.Context, keys []Key) (batch, error) {
	extents, err := s.measure(ctx, rowsAt(keys))
	if err != nil {
		return batch{}, err
	}
	read, bytes := batch{abridged: map[int64]extent{}}, uint64(0)
	for _, key := range keys {
		e := extents[key.Mid]
		size := e.bytes
		if e.tooLarge() {
			size = e.largest
		}
		bytes += size
		if bytes > batchBytes && len(read.keys) > 0 {
			break
		}
		read.keys = append(read.keys, key)
		if e.tooLarge() {
			read.abridged[key.Mid] = e
		}
	}
	read.large = bytes > batchBytes || len(read.abridged) > 0

	rows, counting := rowsAt(read.keys), ""
	if len(read.abridged) > 0 {
		counting = " AND " + history.NotSuperseded(rows.among(slices.Collect(maps.Keys(read.abridged))))
	}
	if read.bodies, err = s.readRows(ctx, rows, counting); err != nil {
		return batch{}, err
	}
	hits, err := s.readEarlierHits(ctx, rows, read)
	read.bodies = append(read.bodies, hits...)
	return read, err
}

func (k keyed) among(mids []int64) string {
	return "mid IN " + clickhouse.List(mids, clickhouse.Number) + " AND " + k.condition
}

// measure tells versions apart by their numbers, which takes no text. Until a merge, one content may be
// stored under two, so where that could make a huge message pass for an edited one, it compares the contents.
func (s *Selection) measure(ctx context.Context, rows keyed) (map[int64]extent, error) {
	extents := map[int64]extent{}
	count := func(identity, further string) error {
		query := fmt.Sprintf(`SELECT mid, uniqExactIf(%[1]s, deleted_at = 0), uniqExactIf(%[1]s, deleted_at = 0 AND content_type NOT IN (%d, %d)),
			sum(%[4]s), max(%[4]s)%s GROUP BY mid`, identity, wildfire.RecallType, wildfire.DeleteType, history.BodyBytes, rows.from(further))
		return s.reader.each(ctx, query, largeRead, func(row clickhouse.Rows) error {
			var mid int64
			var e extent
			err := row.Scan(&mid, &e.versions, &e.contents, &e.bytes, &e.largest)
			extents[mid] = e
			return err
		}, rows.tables...)
	}
	if err := count("(version, data.size)", ""); err != nil {
		return nil, err
	}
	var doubtful []int64
	for mid, e := range extents {
		if e.tooLarge() && e.versions <= maxListed {
			doubtful = append(doubtful, mid)
		}
	}
	if len(doubtful) == 0 {
		return extents, nil
	}
	return extents, count("SHA256(data)", " AND mid IN "+clickhouse.List(doubtful, clickhouse.Number))
}

func (s *Selection) readRows(ctx context.Context, rows keyed, further string) (bodies []*schema.Body, err error) {
	err = s.reader.each(ctx, "SELECT "+archive.BodyFields+rows.from(further), largeRead, func(row clickhouse.Rows) error {
		body, err := archive.ScanBody(row)
		bodies = append(bodies, body)
		return err
	}, rows.tables...)
	return bodies, err
}

// readEarlierHits finds, for each abridged message that does not meet the terms yet, a version that does.
func (s *Selection) readEarlierHits(ctx context.Context, rows keyed, read batch) (hits []*schema.Body, err error) {
	unmet := maps.Clone(read.abridged)
	for _, body := range read.bodies {
		if _, open := unmet[body.Mid]; open && s.terms.metBy(body) {
			delete(unmet, body.Mid)
		}
	}
	// The newest candidate nearly always does, which spares reading the others.
	for _, newestOnly := range []bool{true, false} {
		if len(unmet) == 0 {
			break
		}
		candidates := rows.among(slices.Collect(maps.Keys(unmet))) + " AND deleted_at = 0 AND " + s.terms.condition()
		if newestOnly {
			candidates = "(mid, version) IN (SELECT mid, max(version) FROM bodies WHERE " + candidates + " GROUP BY mid)"
		}
		err := s.reader.each(ctx, "SELECT "+archive.BodyFields+rows.from(" AND "+candidates), largeRead, func(row clickhouse.Rows) error {
			body, err := archive.ScanBody(row)
			if _, open := unmet[body.Mid]; open && s.terms.metBy(body) {
				hits = append(hits, body)
				delete(unmet, body.Mid)
			}
			return err
		}, rows.tables...)
		if err != nil {
			return nil, err
		}
	}
	return hits, nil
}
