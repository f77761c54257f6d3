package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// ClickHouse's error codes.
const (
	unknownSetting = 115
	tooMuchMemory  = 241
	tooManyBytes   = 307
	// settingIsFixed is the answer of a profile that lets no query set a limit of its own.
	settingIsFixed = 452
)

// ErrOverLimit means that a query could not keep within a limit of memory or bytes.
var ErrOverLimit = errors.New("the query went over a limit")

// Each runs a query and hands over its rows one at a time.
func (a *Archive) Each(ctx context.Context, scan func(driver.Rows) error, query string, args ...any) error {
	// Cancelled before Close, which would otherwise read the rest of an abandoned result.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := a.conn.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	for rows.Next() {
		if err := scan(rows); err != nil {
			cancel()
			_ = rows.Close()
			return err
		}
	}
	return errors.Join(rows.Err(), rows.Close())
}

// Table travels beside a query as data. As text, its values would count against
// the size of a query, and take longer to parse than their rows to read.
type Table struct {
	name  string
	types []column.Type
	// columns holds a slice for each type.
	columns []any
}

// Keys lets a query say "key IN name".
func Keys[K int64 | uint64](name string, keys []K) Table {
	keyType := column.Type("Int64")
	if _, unsigned := any(keys).([]uint64); unsigned {
		keyType = "UInt64"
	}
	return Table{name, []column.Type{keyType}, []any{keys}}
}

// BodyKeys lets a query say "(conv, mid) IN name".
func BodyKeys(name string, convs []uint64, mids []int64) Table {
	return Table{name, []column.Type{"UInt64", "Int64"}, []any{convs, mids}}
}

// EachWith is Each for a query that names tables of its own.
func (a *Archive) EachWith(ctx context.Context, scan func(driver.Rows) error, query string, tables ...Table) error {
	for _, t := range tables {
		sent, err := ext.NewTable(t.name)
		for i := 0; i < len(t.columns) && err == nil; i++ {
			if err = sent.Block().AddColumn(fmt.Sprint("c", i), t.types[i]); err == nil {
				_, err = sent.Block().Columns[i].Append(t.columns[i])
			}
		}
		if err != nil {
			return err
		}
		ctx = clickhouse.Context(ctx, clickhouse.WithExternalTable(sent))
	}
	return a.Each(ctx, scan, query)
}

// eachWanted reads nothing for no keys. The query knows them as the table "wanted".
func eachWanted[K int64 | uint64](ctx context.Context, a *Archive, keys []K, scan func(driver.Rows) error, query string) error {
	if len(keys) == 0 {
		return nil
	}
	return a.EachWith(ctx, scan, query, Keys("wanted", keys))
}

// readerSettings suit the many small queries of users and auditors.
var readerSettings = clickhouse.Settings{
	// ClickHouse's own log must not collect keywords.
	"log_queries": 0,
	// Room for a list of all a person's groups.
	"max_query_size": 16 << 20,
	// These cost more to prepare than they ever save.
	"local_filesystem_read_method": "pread", "use_query_condition_cache": 0, "use_statistics": 0, "optimize_use_projections": 0,
	"optimize_functions_to_subcolumns": 0, "optimize_and_compare_chain": 0, "compile_expressions": 0, "compile_sort_description": 0,
	// Nobody reads these.
	"send_profile_events": 0, "log_processors_profiles": 0, "query_profiler_real_time_period_ns": 0, "query_profiler_cpu_time_period_ns": 0,
}

// polling is for the tiny queries that every node repeats all day, which would otherwise fill ClickHouse's log.
func polling(ctx context.Context) context.Context {
	settings := maps.Clone(readerSettings)
	settings["max_threads"] = 1
	return clickhouse.Context(ctx, clickhouse.WithSettings(settings))
}

// EachUnlogged is EachWith for a query that may hold a keyword, which then reaches no log and no error.
func (a *Archive) EachUnlogged(ctx context.Context, tuning clickhouse.Settings, scan func(driver.Rows) error, query string, tables ...Table) error {
	settings := maps.Clone(readerSettings)
	maps.Copy(settings, tuning)
	err := a.EachWith(clickhouse.Context(ctx, clickhouse.WithSettings(settings)), scan, query, tables...)
	switch exception, refused := errors.AsType[*clickhouse.Exception](err); {
	case !refused:
		return err
	case exception.Code == unknownSetting:
		return errors.New("this ClickHouse is too old to serve queries: upgrade it to 26.2 or later")
	case exception.Code == tooMuchMemory, exception.Code == tooManyBytes, exception.Code == settingIsFixed:
		return fmt.Errorf("%w, with ClickHouse's error code %d", ErrOverLimit, exception.Code)
	default:
		// Its message may quote the query.
		return fmt.Errorf("ClickHouse refused a query with error code %d", exception.Code)
	}
}

// eachEvent decodes a query's one column of protobuf messages.
func eachEvent[E any, P interface {
	*E
	UnmarshalVT([]byte) error
}](ctx context.Context, a *Archive, visit func(P) error, query string, args ...any) error {
	return a.Each(ctx, func(row driver.Rows) error {
		var value []byte
		if err := row.Scan(&value); err != nil {
			return err
		}
		event := P(new(E))
		if err := event.UnmarshalVT(value); err != nil {
			return err
		}
		return visit(event)
	}, query, args...)
}
