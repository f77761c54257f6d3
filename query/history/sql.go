package history

import (
	"context"
	"encoding/hex"
	"maps"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

// Text writes any bytes as a string literal. In hexadecimal, nothing that a
// user types can mean anything to the SQL parser or to the driver.
func Text(text string) string {
	if text == "" {
		return "''"
	}
	return "x'" + hex.EncodeToString([]byte(text)) + "'"
}

// List writes values in parentheses, for IN.
func List[T any](values []T, literal func(T) string) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = literal(value)
	}
	return "(" + strings.Join(literals, ",") + ")"
}

func signed(n int64) string    { return strconv.FormatInt(n, 10) }
func unsigned(n uint64) string { return strconv.FormatUint(n, 10) }

func midsIn(mids schema.MidRange) string {
	// A lower mid is for auditors alone: the apps cannot page past one.
	return "mid >= " + signed(max(mids.From, 1)) + " AND mid < " + signed(mids.To)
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
func collect[T any](ctx context.Context, store *archive.Archive, settings clickhouse.Settings, query string, scan func(driver.Rows, *T) error) ([]T, error) {
	// A read may be shared, or outlast the request that no longer needs it.
	// Cancelling it would fail the others, and cost the connection.
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
	}
	var values []T
	err := store.EachUnlogged(ctx, settings, func(row driver.Rows) error {
		values = append(values, *new(T))
		return scan(row, &values[len(values)-1])
	}, query)
	return values, err
}

// shareRead is collect, merged with any equal read under the same view. A read
// begun under an older view may lack a change that this request must show.
func shareRead[T any](r *Reading, query string, scan func(driver.Rows, *T) error) ([]T, error) {
	return shareReadWith(r, readSettings, query, scan)
}

func shareReadWith[T any](r *Reading, settings clickhouse.Settings, query string, scan func(driver.Rows, *T) error) ([]T, error) {
	r.Queries.Add(1)
	if !r.cached {
		return collect(r.ctx, r.store.archive, settings, query, scan)
	}
	values, err, _ := r.store.reads.Do(signed(r.view.Stamp)+query, func() (any, error) {
		return collect(r.ctx, r.store.archive, settings, query, scan)
	})
	return values.([]T), err
}
