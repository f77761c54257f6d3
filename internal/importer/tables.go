package importer

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// A table is one of the original's two. Every version of each is partitioned by
// hash and sorted by owner first, so reading in that order needs no sort.
type table struct {
	name, hash, owner string
	// conversation selects the type and the target.
	conversation string
	superGroups  bool
}

var tables = []table{
	{name: "message_archive", hash: "user_hash", owner: "user_id", conversation: "toInt32(conv_type), ifNull(conv_target, '')"},
	{name: "group_message_archive", hash: "group_hash", owner: "gid", conversation: "toInt32(1), gid", superGroups: true},
}

// A shard is one partition of a table.
type shard struct {
	table int
	hash  int64
	rows  uint64
}

// readOnly has the server refuse any write. Small blocks keep memory flat when bodies are large.
func readOnly(ctx context.Context) context.Context {
	return clickhouse.WithSettings(ctx, clickhouse.Settings{"readonly": 2, "max_block_size": 2048, "max_threads": 2})
}

// listShards gives the shards in the order in which they are copied.
func listShards(ctx context.Context, from *clickhouse.Client) (shards []shard, err error) {
	ctx = readOnly(ctx)
	for i, t := range tables {
		var found uint64
		err := from.QueryRow(ctx, `SELECT count() FROM system.tables
			WHERE database = currentDatabase() AND name = ? AND engine != 'View'`, t.name).Scan(&found)
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot read %s, which must be a native port such as 9000, not 8123: %w", from, err)
		case found == 0 && t.superGroups:
			// The first release had no such table.
			continue
		case found == 0:
			return nil, fmt.Errorf("%s has no table %s: give the database of the original's archive.clickhouse.url", from, t.name)
		}
		err = from.Each(ctx, clickhouse.Into(&shards, func(result clickhouse.Rows, s *shard) error {
			s.table = i
			return result.Scan(&s.hash, &s.rows)
		}), fmt.Sprintf("SELECT toInt64(%[1]s), count() FROM %s GROUP BY %[1]s ORDER BY %[1]s", t.hash, t.name))
		if err != nil {
			return nil, fmt.Errorf("count the rows of %s: %w", t.name, err)
		}
	}
	return shards, nil
}

// read visits the rows of the owners from first on. It does not ask for FINAL:
// a row and its recall share a key, and both count.
func (s shard) read(ctx context.Context, from *clickhouse.Client, first string, visit func(*row) error) error {
	t := tables[s.table]
	// The first release allowed NULL in searchable_key.
	query := fmt.Sprintf(`SELECT toUInt64(mid), %[1]s, ifNull(sender_id, ''), %s, toInt32(conv_line), toInt32(content_type),
		ifNull(content_data, ''), ifNull(searchable_key, '') FROM %s WHERE %s = %d AND %[1]s >= unhex('%[6]x') ORDER BY %[1]s`,
		t.owner, t.conversation, t.name, t.hash, s.hash, first)
	r := &row{superGroup: t.superGroups}
	fields := []any{&r.mid, &r.owner, &r.sender, &r.convType, &r.target, &r.line, &r.contentType, &r.content, &r.searchableKey}
	return from.Each(readOnly(ctx), func(result clickhouse.Rows) error {
		if err := result.Scan(fields...); err != nil {
			return err
		}
		return visit(r)
	}, query)
}

// A row of the original is a timeline row joined with its own copy of the body.
type row struct {
	superGroup                  bool
	mid                         uint64
	owner, sender, target       string
	convType, line, contentType int32
	content, searchableKey      string
}

// events splits the row in two again. The original did not keep the body's
// conversation, so it is taken from the timeline row.
func (r *row) events() (*schema.Body, *schema.Delivery, error) {
	data, err := base64.StdEncoding.DecodeString(r.content)
	if err != nil {
		return nil, nil, errors.New("content_data is not Base64")
	}
	body := &schema.Body{
		Mid: int64(r.mid), Version: schema.ImportedVersion, Sender: r.sender,
		ContentType: r.contentType, Data: data, SearchableKey: r.searchableKey,
	}
	body.Normalize()
	delivery := &schema.Delivery{
		Mid: body.Mid, Version: schema.ImportedVersion, SuperGroup: r.superGroup,
		ConvType: r.convType, ConvTarget: r.target, ConvLine: r.line, ContentType: r.contentType,
	}
	if !r.superGroup {
		delivery.User = r.owner
	}
	if delivery.Normalize(); !delivery.Resolved() {
		delivery.ResolveBy(body)
	}
	if delivery.Resolved() {
		body.ConvType, body.ConvTarget, body.ConvLine = delivery.ConvType, delivery.ConvTarget, delivery.ConvLine
	}
	return body, delivery, nil
}

// deadLetter keeps the row whole. Its id follows from its content, so a second import adds none.
func (r *row) deadLetter(table string, flaw error) archive.DeadLetter {
	value := fmt.Appendf(nil, archive.ImportedLetterHead+" conv_type=%d conv_target=%q conv_line=%d content_type=%d content_data=%q searchable_key=%q",
		r.mid, r.owner, r.sender, r.convType, r.target, r.line, r.contentType, r.content, r.searchableKey)
	return archive.DeadLetter{ID: fmt.Sprintf("import/%s/%d/%x", table, r.mid, xxhash.Sum64(value)), Key: r.owner, Value: value, Error: flaw.Error()}
}
