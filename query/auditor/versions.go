package auditor

import (
	"bytes"
	"context"
	"fmt"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/wording"
	"wfarchive/query/history"
	"wfarchive/schema"
)

// versionsPerPage bounds the granules that a page reads, since a message's versions are not stored in their order.
const versionsPerPage = 50

// VersionsOf asks for a page of one message's versions.
type VersionsOf struct {
	Mid Mid `json:"mid"`
	// Cursor is the Next of the page before.
	Cursor   uint64           `json:"cursor,string,omitempty"`
	Language wording.Language `json:"language,omitempty"`
}

// VersionPage holds versions, oldest first.
type VersionPage struct {
	Versions []Version `json:"versions"`
	// Next is left out on the last page.
	Next uint64 `json:"next,string,omitempty"`
}

// Versions pages through every version of a message, the current one included.
func (r *Reader) Versions(ctx context.Context, of VersionsOf) (VersionPage, error) {
	s, m, rows, err := r.message(ctx, of.Mid, of.Language)
	if err != nil {
		return VersionPage{}, err
	}
	page := VersionPage{Versions: []Version{}}
	if page.Next, err = s.pageEnd(ctx, rows, of.Cursor); err != nil {
		return VersionPage{}, err
	}
	onPage := fmt.Sprint(" AND version >= ", of.Cursor)
	if page.Next != 0 {
		onPage += fmt.Sprint(" AND version < ", page.Next)
	}
	err = s.eachVersion(ctx, m, rows, onPage, versionsPerPage, func(v Version) error {
		page.Versions = append(page.Versions, v)
		return nil
	})
	return page, err
}

// message finds one by its mid alone, or refuses.
func (r *Reader) message(ctx context.Context, mid Mid, language wording.Language) (s *Selection, m *Message, rows keyed, err error) {
	if s, err = r.selectIn(ctx, Query{Language: language}, schema.Conversation{}); err != nil {
		return nil, nil, rows, err
	}
	keys, err := s.keys(ctx, schema.OnlyMid(int64(mid)), "")
	if err != nil {
		return nil, nil, rows, err
	}
	err = s.load(ctx, keys, func(batch []Key, selected map[int64]*Message) error {
		if found := selected[int64(mid)]; found != nil {
			m, rows = found, rowsAt(batch)
		}
		return nil
	})
	if err == nil && m == nil {
		err = fault.Refusef("the archive has no message with the mid %d", mid)
	}
	return s, m, rows, err
}

// pageEnd returns the number of the first version that does not fit on a page, or 0 if all do.
func (s *Selection) pageEnd(ctx context.Context, rows keyed, first uint64) (end uint64, err error) {
	query := fmt.Sprintf("SELECT version, sum(%s)%s GROUP BY version ORDER BY version LIMIT %d",
		history.BodyBytes, rows.from(fmt.Sprint(" AND deleted_at = 0 AND version >= ", first)), versionsPerPage+1)
	var count, total uint64
	err = s.reader.each(ctx, query, byKey, func(row clickhouse.Rows) error {
		var version, size uint64
		err := row.Scan(&version, &size)
		count++
		total += size
		if end == 0 && (count > versionsPerPage || count > 1 && total > pageBytes) {
			end = version
		}
		return err
	}, rows.tables...)
	return end, err
}

// EachEarlier visits all the earlier versions of a message that Walk gave, oldest first, the omitted ones included.
func (s *Selection) EachEarlier(ctx context.Context, key Key, m *Message, visit func(Version) error) error {
	if m.Omitted == 0 {
		for _, version := range m.Earlier {
			if err := visit(version); err != nil {
				return err
			}
		}
		return nil
	}
	blockRows := min(max(pageBytes/max(m.whole.largest, 1), 1), 256)
	return s.eachVersion(ctx, m, rowsAt([]Key{key}), fmt.Sprint(" AND version <= ", m.newest), blockRows, func(v Version) error {
		if bytes.Equal(v.body.Data, m.body.Data) && (m.body.EditedAt == 0 || v.body.EditedAt == m.body.EditedAt) {
			return nil
		}
		return visit(v)
	})
}

// eachVersion streams the versions of one message in order. ClickHouse sorts them on disk if need be.
func (s *Selection) eachVersion(ctx context.Context, m *Message, rows keyed, further string, blockRows uint64, visit func(Version) error) error {
	settings := clickhouse.Settings{
		"use_skip_indexes": 0, "max_threads": 1, "max_block_size": blockRows,
		"max_bytes_before_external_sort": 4 * batchBytes, "max_bytes_ratio_before_external_sort": 0,
	}
	steps, err := s.succession(ctx, rows)
	if err != nil {
		return err
	}
	query := "SELECT " + archive.BodyFields + rows.from(" AND deleted_at = 0"+further) + " ORDER BY version"
	return s.reader.each(ctx, query, settings, func(row clickhouse.Rows) error {
		body, err := archive.ScanBody(row)
		if err != nil || !steps.lists(body, body.ContentHash()) {
			return err
		}
		v := newVersion(body)
		if err := s.reader.findFiles(ctx, &v); err != nil {
			return err
		}
		v.describe(m.style)
		v.highlight(s.highlighted)
		return visit(v)
	}, rows.tables...)
}
