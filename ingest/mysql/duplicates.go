package mysql

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"wfarchive/ingest"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// With many more mids in one statement the server's planner may give up and scan the table.
const maxListedMids = 2000

var _ ingest.Duplicating = (*Source)(nil)

// BodiesLeft returns the rows of a table that have one of the mids and none of the ids.
func (s *Source) BodiesLeft(ctx context.Context, table string, mids []int64, deletedIDs map[int64]bool) ([]*schema.Body, error) {
	left, err := s.readBodies(ctx, table, mids, deletedIDs)
	if err != nil || len(left) == 0 {
		return nil, err
	}
	// A delete is logged before it shows, so these may be rows that an earlier batch saw deleted.
	if _, err := s.Head(ctx); err != nil {
		return nil, err
	}
	return s.readBodies(ctx, table, mids, deletedIDs)
}

func (s *Source) readBodies(ctx context.Context, table string, mids []int64, skippedIDs map[int64]bool) ([]*schema.Body, error) {
	var found schema.Batch
	var events builder
	for some := range slices.Chunk(mids, maxListedMids) {
		listed := make([]string, len(some))
		for i, mid := range some {
			listed[i] = strconv.FormatInt(mid, 10)
		}
		err := s.selectEach(ctx, []string{table}, func(table string, sh shape) string {
			return "SELECT " + sh.columns + s.fromByMid(table, sh, schema.AllMids) + " AND _mid IN (" + strings.Join(listed, ",") + ")"
		}, func(_ string, r row) {
			if !skippedIDs[r[idField].Number] {
				events.add(&found, wildfire.BodyTable, r)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found.Bodies, nil
}
