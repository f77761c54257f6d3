package archive

import (
	"cmp"
	"context"
	"fmt"
	"math"
)

// Outline says which reads the archive's contents call for.
type Outline struct {
	// SuperGroups is false only if the archive holds no super-group row.
	SuperGroups bool
	// Homeless is false only if every body is filed under its conversation.
	Homeless bool
	// OldestMid is about where the archive begins, or the highest mid if it is empty.
	OldestMid int64
}

// Outline reads only the tables' indexes and a few granules.
func (a *Archive) Outline(ctx context.Context) (o Outline, err error) {
	err = a.QueryRow(ctx, `SELECT
		(SELECT toBool(count()) FROM (SELECT 1 FROM timelines WHERE user_id = '' LIMIT 1)),
		(SELECT toBool(count()) FROM (SELECT 1 FROM bodies WHERE conv = 0 LIMIT 1)),
		(SELECT min(mid) FROM bodies)`).Scan(&o.SuperGroups, &o.Homeless, &o.OldestMid)
	if err != nil {
		return o, fmt.Errorf("look at what the archive holds: %w", err)
	}
	o.OldestMid = cmp.Or(o.OldestMid, math.MaxInt64)
	return o, nil
}

// Extend takes in what a write has touched.
func (o *Outline) Extend(span Span) {
	if span.Conv == SuperGroups {
		o.SuperGroups = true
		return
	}
	o.Homeless, o.OldestMid = o.Homeless || span.Conv == Homeless, min(o.OldestMid, span.Mids.From)
}
