package archive

import (
	"cmp"
	"context"
	"fmt"
	"math"
)

// ContentHints say which reads the archive's contents call for.
type ContentHints struct {
	// SuperGroups is false only if the archive holds no super-group row.
	SuperGroups bool
	// Unfiled is false only if every body is filed under its conversation.
	Unfiled bool
	// OldestMid is about where the archive begins, or the highest mid if it is empty.
	OldestMid int64
}

// ContentHints reads only the tables' indexes and a few granules.
func (a *Archive) ContentHints(ctx context.Context) (h ContentHints, err error) {
	err = a.QueryRow(ctx, `SELECT
		(SELECT toBool(count()) FROM (SELECT 1 FROM timelines WHERE user_id = '' LIMIT 1)),
		(SELECT toBool(count()) FROM (SELECT 1 FROM bodies WHERE conv = 0 LIMIT 1)),
		(SELECT min(mid) FROM bodies)`).Scan(&h.SuperGroups, &h.Unfiled, &h.OldestMid)
	if err != nil {
		return h, fmt.Errorf("look at what the archive holds: %w", err)
	}
	h.OldestMid = cmp.Or(h.OldestMid, math.MaxInt64)
	return h, nil
}

// Extend takes in what a write has touched.
func (h *ContentHints) Extend(span Span) {
	if span.Conv == SuperGroups {
		h.SuperGroups = true
		return
	}
	h.Unfiled = h.Unfiled || span.Conv == Unfiled
	h.OldestMid = min(h.OldestMid, span.Mids.From)
}
