package auditor

import (
	"context"
	"maps"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/im"
)

// Reader is safe for concurrent use.
type Reader struct {
	Archive *archive.Archive
	// IM says who is in which super group. It may be nil.
	IM *im.Client
}

// each runs a query whose text may hold a keyword, with any further settings.
func (r *Reader) each(ctx context.Context, query string, further clickhouse.Settings, scan func(clickhouse.Rows) error, tables ...clickhouse.Table) error {
	// The indexes only choose granules, and before reading starts. For a rare word that is the fastest way.
	settings := clickhouse.Settings{"query_plan_direct_read_from_text_index": 0, "use_skip_indexes_on_data_read": 0}
	maps.Copy(settings, further)
	return r.Archive.EachUnlogged(ctx, settings, scan, query, tables...)
}

// byKey suits a query that the primary key narrows to a few granules.
var byKey = clickhouse.Settings{"use_skip_indexes": 0}
