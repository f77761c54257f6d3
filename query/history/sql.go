package history

import (
	"context"
	"maps"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

func midsIn(mids schema.MidRange) string {
	// A lower mid is for auditors alone: the apps cannot page past one.
	return clickhouse.Within("mid", max(mids.From, 1), mids.To)
}

var readSettings = clickhouse.Settings{
	// Requests are many and small: handing one to other threads costs more than it saves.
	"max_threads": 1, "use_concurrency_control": 0,
	// The primary key finds a granule or two, so planning anything cleverer is most of a query's time.
	// Queries name their own PREWHERE, which spares the other columns of the parts that hold nothing.
	"optimize_move_to_prewhere": 0, "use_skip_indexes": 0, "query_plan_optimize_lazy_materialization": 0, "use_top_k_dynamic_filtering": 0,
	"query_plan_split_filter": 0, "query_plan_remove_unused_columns": 0, "optimize_extract_common_expressions": 0,
}

// readSettingsWith gives readSettings and some more.
func readSettingsWith(further clickhouse.Settings) clickhouse.Settings {
	settings := maps.Clone(readSettings)
	maps.Copy(settings, further)
	return settings
}

// collect runs a query, and gives each row to scan.
func collect[T any](ctx context.Context, store *archive.Archive, settings clickhouse.Settings, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	// A read may be shared, or outlast the request that no longer needs it.
	// Cancelling it would fail the others, and cost the connection.
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
	}
	var values []T
	err := store.EachUnlogged(ctx, settings, clickhouse.Into(&values, scan), query)
	return values, err
}

// shareRead is collect, merged with any equal read under the same view. A read
// begun under an older view may lack a change that this request must show.
func shareRead[T any](r *Reading, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	return shareReadWith(r, readSettings, query, scan)
}

func shareReadWith[T any](r *Reading, settings clickhouse.Settings, query string, scan func(clickhouse.Rows, *T) error) ([]T, error) {
	r.Queries.Add(1)
	if !r.cached {
		return collect(r.ctx, r.store.archive, settings, query, scan)
	}
	values, err, _ := r.store.reads.Do(clickhouse.Number(r.view.Stamp)+query, func() (any, error) {
		return collect(r.ctx, r.store.archive, settings, query, scan)
	})
	return values.([]T), err
}
