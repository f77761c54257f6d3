package verify

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Stored reads an archive as a comparison needs it.
type Stored struct{ *archive.Archive }

// Read returns an archive's reader.
func Read(a *archive.Archive) Stored { return Stored{a} }

// BodyFingerprint is a stored body with hashes in place of its texts.
// The server computes them from what it holds now.
type BodyFingerprint struct {
	*schema.Body
	Conv                          uint64
	DataHash, KeyHash, FoldedHash schema.Hash
}

// TimelineFingerprint is a stored timeline row with the hash of its body's conversation.
type TimelineFingerprint struct {
	*schema.Delivery
	Conv uint64
}

// Bodies visits every stored version in a range, in mid order.
func (s Stored) Bodies(ctx context.Context, mids schema.MidRange, visit func(BodyFingerprint) error) error {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return s.Each(ctx, func(row clickhouse.Rows) error {
		var b BodyFingerprint
		var err error
		b.Body, err = archive.ScanBody(row, &b.Conv, &b.DataHash, &b.KeyHash, &b.FoldedHash)
		if err != nil {
			return err
		}
		return visit(b)
	}, "SELECT "+archive.BodyHeadFields+", '', '', conv, SHA256(data), SHA256(searchable_key), SHA256(folded_key) FROM bodies PREWHERE NOT filtered"+archive.InMidOrder, mids.From, mids.To)
}

// TimelineRows visits every stored timeline row in a range, in mid order.
func (s Stored) TimelineRows(ctx context.Context, mids schema.MidRange, visit func(TimelineFingerprint) error) error {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return s.Each(ctx, func(row clickhouse.Rows) error {
		delivery, conv, err := archive.ScanTimeline(row)
		if err != nil {
			return err
		}
		return visit(TimelineFingerprint{Delivery: delivery, Conv: conv})
	}, "SELECT "+archive.TimelineFields+" FROM timelines"+archive.InMidOrder, mids.From, mids.To)
}

// PendingRows visits the timeline rows in a range that wait for their body, in mid order.
func (s Stored) PendingRows(ctx context.Context, mids schema.MidRange, visit func(TimelineFingerprint) error) error {
	return s.Each(ctx, archive.ScanPending(func(row *schema.Delivery, _ []byte) error { return visit(TimelineFingerprint{Delivery: row}) }),
		"SELECT event FROM (SELECT mid, event FROM unplaced FINAL WHERE NOT settled)"+archive.InMidOrder, max(mids.From, 1), mids.To)
}

// CountRows counts the messages and the timeline rows in a range. Telling a row's
// unmerged versions apart takes ten times as long as counting them, so above
// exactUpTo the count includes them, and is only an upper bound.
func (s Stored) CountRows(ctx context.Context, mids schema.MidRange, exactUpTo int64) (count int64, exact bool, err error) {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	sum := func(timelines, bodies string) error {
		return s.QueryRow(ctx, "SELECT toInt64(sum(n)) FROM (SELECT count() AS n FROM "+timelines+
			" UNION ALL SELECT count() FROM "+bodies+")", mids.From, mids.To).Scan(&count)
	}
	const inRange = " PREWHERE mid >= $1 AND mid < $2"
	const contents = "bodies" + inRange + " AND deleted_at = 0"
	err = sum("timelines"+inRange, contents)
	exact = count <= exactUpTo
	if err == nil && exact && count > 0 {
		err = sum("timelines FINAL"+inRange, "(SELECT DISTINCT conv, mid FROM "+contents+" ORDER BY conv, mid)")
	}
	if err != nil {
		return 0, false, fmt.Errorf("count archived rows: %w", err)
	}
	return count, exact, nil
}

// RemoveSuperseded does at once what a merge would: it removes the rows that
// these stored bodies replace. A damaged row may outrank its repair until then.
func (s Stored) RemoveSuperseded(ctx context.Context, bodies []*schema.Body) error {
	for page := range slices.Chunk(bodies, 1000) {
		var mids []int64
		var hashes []string
		var versions []uint64
		for _, body := range page {
			mids = append(mids, body.Mid)
			hashes = append(hashes, fmt.Sprintf("%X", body.ContentHash()))
			versions = append(versions, body.Version)
		}
		err := s.DeleteMessages(ctx, "bodies", mids, `deleted_at = 0
			AND hex(SHA256(data)) = arrayElement($2, indexOf($1, mid)) AND version < arrayElement($3, indexOf($1, mid))`, mids, hashes, versions)
		if err != nil {
			return fmt.Errorf("remove damaged bodies: %w", err)
		}
	}
	if len(bodies) == 0 {
		return nil
	}
	return s.AnnounceAll(ctx)
}
