package archive

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// The tables are not in mid order, so the server sorts, on disk if it must.
// The reader may pause for long while it consults the source.
const inMidOrder = ` WHERE mid >= ? AND mid < ? ORDER BY mid
	SETTINGS max_bytes_before_external_sort = 200000000, max_bytes_ratio_before_external_sort = 0, send_timeout = 3600`

// BodyPrint is a stored body with hashes in place of its texts.
// The server computes them from what it holds now.
type BodyPrint struct {
	*schema.Body
	Conv                          uint64
	DataHash, KeyHash, FoldedHash schema.Hash
}

// TimelinePrint is a stored timeline row with the hash of its body's conversation.
type TimelinePrint struct {
	*schema.Delivery
	Conv uint64
}

// BodyPrints visits every stored version in a range, in mid order.
func (a *Archive) BodyPrints(ctx context.Context, mids schema.MidRange, visit func(BodyPrint) error) error {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return a.Each(ctx, func(row clickhouse.Rows) error {
		b := BodyPrint{Body: new(schema.Body)}
		err := row.Scan(&b.Mid, &b.Version, &b.DeletedAt, &b.ConvType, &b.ConvTarget, &b.ConvLine, &b.Sender, &b.Recipient,
			&b.ContentType, &b.ExpireSeconds, &b.Conv, &b.DataHash, &b.KeyHash, &b.FoldedHash)
		if err != nil {
			return err
		}
		return visit(b)
	}, `SELECT mid, version, deleted_at, conv_type, conv_target, conv_line, sender, recipient, content_type, expire_seconds,
		conv, SHA256(data), SHA256(searchable_key), SHA256(folded_key) FROM bodies`+inMidOrder, mids.From, mids.To)
}

// TimelinePrints visits every stored timeline row in a range, in mid order.
func (a *Archive) TimelinePrints(ctx context.Context, mids schema.MidRange, visit func(TimelinePrint) error) error {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return a.Each(ctx, func(row clickhouse.Rows) error {
		delivery, conv, err := ScanTimeline(row)
		if err != nil {
			return err
		}
		return visit(TimelinePrint{Delivery: delivery, Conv: conv})
	}, "SELECT "+TimelineFields+" FROM timelines"+inMidOrder, mids.From, mids.To)
}

// UnplacedPrints visits the timeline rows in a range that wait for their body, in mid order.
func (a *Archive) UnplacedPrints(ctx context.Context, mids schema.MidRange, visit func(TimelinePrint) error) error {
	return eachEvent(ctx, a, func(row *schema.Delivery) error { return visit(TimelinePrint{Delivery: row}) },
		"SELECT event FROM (SELECT mid, event FROM unplaced FINAL WHERE NOT settled)"+inMidOrder, max(mids.From, 1), mids.To)
}

// CountRows counts the messages and the timeline rows in a range. Telling a row's
// unmerged versions apart takes ten times as long as counting them, so above
// exactUpTo the count includes them, and is only an upper bound.
func (a *Archive) CountRows(ctx context.Context, mids schema.MidRange, exactUpTo int64) (count int64, exact bool, err error) {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	sum := func(timelines, bodies string) error {
		return a.QueryRow(ctx, "SELECT toInt64(sum(n)) FROM (SELECT count() AS n FROM "+timelines+
			" UNION ALL SELECT count() FROM "+bodies+")", mids.From, mids.To).Scan(&count)
	}
	const inRange = " PREWHERE mid >= $1 AND mid < $2"
	const contents = "bodies" + inRange + " AND deleted_at = 0"
	err = sum("timelines"+inRange, contents)
	if exact = count <= exactUpTo; err == nil && exact && count > 0 {
		err = sum("timelines FINAL"+inRange, "(SELECT DISTINCT conv, mid FROM "+contents+" ORDER BY conv, mid)")
	}
	if err != nil {
		return 0, false, fmt.Errorf("count archived rows: %w", err)
	}
	return count, exact, nil
}

// RemoveSuperseded does at once what a merge would: it removes the rows that
// these stored bodies replace. A damaged row may outrank its repair until then.
func (a *Archive) RemoveSuperseded(ctx context.Context, bodies []*schema.Body) error {
	for page := range slices.Chunk(bodies, 1000) {
		var mids []int64
		var hashes []string
		var versions []uint64
		for _, body := range page {
			mids = append(mids, body.Mid)
			hashes = append(hashes, fmt.Sprintf("%X", body.ContentHash()))
			versions = append(versions, body.Version)
		}
		err := a.Mutate(ctx, "bodies", `DELETE WHERE mid IN $1 AND deleted_at = 0
			AND hex(SHA256(data)) = arrayElement($2, indexOf($1, mid)) AND version < arrayElement($3, indexOf($1, mid))`, mids, hashes, versions)
		if err != nil {
			return fmt.Errorf("remove damaged bodies: %w", err)
		}
	}
	if len(bodies) == 0 {
		return nil
	}
	return a.AnnounceAll(ctx)
}
