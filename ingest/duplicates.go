package ingest

import (
	"context"
	"slices"

	"wfarchive/schema"
)

// Duplicating is a source whose tables may hold several rows of one body, as
// MySQL databases from before 2023-12 do.
type Duplicating interface {
	// BodiesLeft returns the rows of a table that have one of the mids and none of the ids.
	// Each Version is its schema.SavedVersion.
	BodiesLeft(ctx context.Context, table string, mids []int64, deletedIDs map[int64]bool) ([]*schema.Body, error)
}

// deletedBody is the delete of one row of a body.
type deletedBody struct {
	table string
	id    int64
	event *schema.Body
}

// keepBodiesLeft turns the delete of one of several rows of a body into a change
// to the newest row that is left. If that row has changed since, the log tells of it later.
func keepBodiesLeft(ctx context.Context, source Duplicating, batch *schema.Batch, deleted []deletedBody) error {
	newest := map[int64]*schema.Body{}
	for _, d := range deleted {
		newest[d.event.Mid] = d.event
	}
	// A recall writes its placeholder straight after the delete, and needs no lookup.
	for _, body := range batch.Bodies {
		if event := newest[body.Mid]; event != nil && body.Version > event.Version {
			delete(newest, body.Mid)
		}
	}
	mids, ids := map[string][]int64{}, map[string]map[int64]bool{}
	for _, d := range deleted {
		if ids[d.table] == nil {
			ids[d.table] = map[int64]bool{}
		}
		ids[d.table][d.id] = true
		if newest[d.event.Mid] == d.event {
			mids[d.table] = append(mids[d.table], d.event.Mid)
		}
	}
	left := map[int64]*schema.Body{}
	for table := range mids {
		bodies, err := source.BodiesLeft(ctx, table, mids[table], ids[table])
		if err != nil {
			return err
		}
		for _, body := range bodies {
			if body.Version > left[body.Mid].GetVersion() {
				left[body.Mid] = body
			}
		}
	}
	batch.Bodies = slices.DeleteFunc(batch.Bodies, func(body *schema.Body) bool { return body.DeletedAt != 0 && left[body.Mid] != nil })
	for mid, body := range left {
		body.Version = newest[mid].Version
		batch.Bodies = append(batch.Bodies, body)
	}
	return nil
}
