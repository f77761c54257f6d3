package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// compareFiltered checks that the archive has each message that the word filter
// caught. Such a row never changes, so only the archive needs a second look.
func (v *Verifier) compareFiltered(ctx context.Context, source ingest.OptionalSource) error {
	// No mark covers a directory that is apart, so what is sent from now on cannot be waited for.
	present := schema.FirstMid(time.Now())
	for job := (&schema.Copy{Table: wildfire.FilteredTable, NextMid: schema.AllMids.From}); job.NextMid != schema.AllMids.To; {
		chunk, err := source.ReadOptional(ctx, job, entriesPerRead)
		if err == nil {
			err = v.compareFilteredChunk(ctx, slices.DeleteFunc(chunk.Bodies, func(b *schema.Body) bool { return b.Mid >= present }))
		}
		if err != nil {
			return fmt.Errorf("compare %s: %w", job.Table, err)
		}
		v.Progress.Step("compare_filtered", "comparing %s, %d rows so far", job.Table, job.RowsDone)
	}
	return nil
}

func (v *Verifier) compareFilteredChunk(ctx context.Context, bodies []*schema.Body) error {
	v.summary.Filtered += int64(len(bodies))
	missing, err := v.missingFiltered(ctx, bodies)
	if err != nil || len(missing) == 0 {
		return err
	}
	if _, err := v.catchUp(ctx, false); err != nil {
		return err
	}
	if missing, err = v.missingFiltered(ctx, missing); err != nil {
		return err
	}
	for _, body := range missing {
		v.count(Difference{Mid: body.Mid, Row: "body before the word filter", Missing: true})
	}
	if v.write == nil || len(missing) == 0 {
		return nil
	}
	if err := v.write(ctx, &schema.Batch{Bodies: missing}); err != nil {
		return err
	}
	v.summary.Repaired += int64(len(missing))
	return nil
}

// missingFiltered returns those that are neither stored nor removed.
func (v *Verifier) missingFiltered(ctx context.Context, bodies []*schema.Body) ([]*schema.Body, error) {
	type identity struct {
		mid     int64
		sender  string
		content schema.Hash
	}
	var convs []uint64
	var mids []int64
	for _, body := range bodies {
		convs, mids = append(convs, body.Conversation().Hash()), append(mids, body.Mid)
	}
	stored := map[identity]bool{}
	err := v.Archive.EachWith(ctx, func(row clickhouse.Rows) error {
		var found identity
		err := row.Scan(&found.mid, &found.sender, &found.content)
		stored[found] = true
		return err
	}, "SELECT mid, sender, SHA256(data) FROM bodies WHERE (conv, mid) IN wanted", clickhouse.Pairs("wanted", convs, mids))
	if err != nil {
		return nil, err
	}
	inForce, err := v.Archive.Rules(ctx)
	if err != nil {
		return nil, err
	}
	removed, err := v.newRemover(ctx, inForce, &v.summary)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(bodies, func(body *schema.Body) bool {
		if stored[identity{body.Mid, body.Sender, body.ContentHash()}] {
			return true
		}
		m := message{bodies: []*schema.Body{body}}
		removed.setAside(body.Mid, &m)
		return m.bodies == nil
	}), nil
}
