package media

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/media/store"
	"wfarchive/schema"
)

const selectRecords = `SELECT mid, url_key, url, name, is_list, in_list, state, sha256, bytes, media_type, reason, tries, due, version
	FROM message_files FINAL `

func scanRecord(row clickhouse.Rows, r *Record) error {
	var state, hash string
	err := row.Scan(&r.Mid, &r.Key, &r.URL, &r.Name, &r.IsList, &r.InList, &state, &hash, &r.Bytes, &r.Type, &r.Reason, &r.Tries, &r.Due, &r.Version)
	r.State = State(state)
	copy(r.SHA256[:], hash)
	return err
}

var columns = []clickhouse.Column[Record]{
	clickhouse.Col("mid", func(r Record) int64 { return r.Mid }),
	clickhouse.Col("url_key", func(r Record) uint64 { return r.Key }),
	clickhouse.Col("url", func(r Record) string { return r.URL }),
	clickhouse.Col("name", func(r Record) string { return r.Name }),
	clickhouse.Col("is_list", func(r Record) bool { return r.IsList }),
	clickhouse.Col("in_list", func(r Record) bool { return r.InList }),
	clickhouse.Col("state", func(r Record) string { return string(r.State) }),
	clickhouse.Col("sha256", func(r Record) string { return string(r.SHA256[:]) }),
	clickhouse.Col("bytes", func(r Record) int64 { return r.Bytes }),
	clickhouse.Col("media_type", func(r Record) string { return r.Type }),
	clickhouse.Col("reason", func(r Record) string { return r.Reason }),
	clickhouse.Col("tries", func(r Record) uint32 { return r.Tries }),
	clickhouse.Col("due", func(r Record) int64 { return r.Due }),
	clickhouse.Col("version", func(r Record) int64 { return r.Version }),
}

// Save writes records.
func Save(ctx context.Context, a *archive.Archive, records []Record) error {
	return clickhouse.Insert(ctx, a, "message_files", records, columns...)
}

// Of returns the records of some messages, by mid.
func Of(ctx context.Context, a *archive.Archive, mids []int64) (map[int64][]Record, error) {
	if len(mids) == 0 {
		return nil, nil
	}
	var all []Record
	query := selectRecords + "WHERE mid IN " + clickhouse.List(mids, clickhouse.Number) + " ORDER BY mid, url_key"
	if err := a.EachUnlogged(ctx, clickhouse.Settings{"max_threads": 1}, clickhouse.Into(&all, scanRecord), query); err != nil {
		return nil, fmt.Errorf("read the records of files: %w", err)
	}
	records := map[int64][]Record{}
	for _, record := range all {
		records[record.Mid] = append(records[record.Mid], record)
	}
	return records, nil
}

// Find picks the record with a key from those of one message.
func Find(records []Record, key uint64) (Record, bool) {
	at, found := slices.BinarySearchFunc(records, key, func(r Record, key uint64) int { return cmp.Compare(r.Key, key) })
	if !found {
		return Record{}, false
	}
	return records[at], true
}

// Next returns up to limit records that meet a condition, from just past a cursor.
func Next(ctx context.Context, a *archive.Archive, past store.Ref, condition string, limit int) ([]Record, error) {
	return clickhouse.Collect(clickhouse.Polling(ctx), a, scanRecord, selectRecords+fmt.Sprintf(
		"WHERE mid >= %d AND (mid > %[1]d OR url_key > %d) AND (%s) ORDER BY mid, url_key LIMIT %d", past.Mid, past.Key, condition, limit))
}

// start is the cursor before every record.
var start = store.Ref{Mid: math.MinInt64}

// eachPage holds no query open while a page is visited.
func eachPage(ctx context.Context, a *archive.Archive, condition string, visit func([]Record) error) error {
	const pageSize = 5000
	for past := start; ; {
		page, err := Next(ctx, a, past, condition, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		past = page[len(page)-1].Ref
		if err := visit(page); err != nil || len(page) < pageSize {
			return err
		}
	}
}

// EachKept visits the records of the kept files in a range, in mid order. Several may have one file.
func EachKept(ctx context.Context, a *archive.Archive, mids schema.MidRange, visit func(Record) error) error {
	return eachPage(ctx, a, "state = 'kept' AND "+clickhouse.Within("mid", mids.From, mids.To), func(page []Record) error {
		for _, record := range page {
			if err := visit(record); err != nil {
				return err
			}
		}
		return nil
	})
}

// Requeue makes the records that meet a condition wait again, if wanted says so. It returns how many.
func Requeue(ctx context.Context, a *archive.Archive, condition string, wanted func(Record) (bool, error)) (count int, err error) {
	err = eachPage(ctx, a, condition, func(page []Record) error {
		var again []Record
		for _, record := range page {
			yes, err := wanted(record)
			if err != nil {
				return err
			}
			if yes {
				again = append(again, record.Again())
			}
		}
		count += len(again)
		return Save(ctx, a, again)
	})
	return count, err
}

// mayNameFiles is a condition on bodies that cheaply leaves out deletes and plain text.
const mayNameFiles = "deleted_at = 0 AND (content_type != 1 OR position(data, '://') > 0)"

// chunkRecords is how many records EachNamed hands over at once.
const chunkRecords = 5000

// EachNamed visits, in chunks, the files that the bodies under a condition name.
func EachNamed(ctx context.Context, a *archive.Archive, condition string, visit func([]Record) error) error {
	var chunk []Record
	err := a.Each(clickhouse.Polling(ctx), func(row clickhouse.Rows) error {
		var mid int64
		var payload []byte
		if err := row.Scan(&mid, &payload); err != nil {
			return err
		}
		if chunk = append(chunk, Named(mid, payload)...); len(chunk) < chunkRecords {
			return nil
		}
		defer func() { chunk = nil }()
		return visit(chunk)
	}, "SELECT mid, data FROM bodies WHERE "+condition+" AND "+mayNameFiles)
	if err != nil || len(chunk) == 0 {
		return err
	}
	return visit(chunk)
}
