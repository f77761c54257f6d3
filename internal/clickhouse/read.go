package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"

	ch "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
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

// SortOnDisk ends a query that sorts a whole table, for a reader that may pause for long.
const SortOnDisk = "SETTINGS max_bytes_before_external_sort = 200000000, max_bytes_ratio_before_external_sort = 0, send_timeout = 3600"

// Each runs a query and hands over its rows one at a time.
func (c *Client) Each(ctx context.Context, scan func(Rows) error, query string, args ...any) error {
	// Cancelled before Close, which would otherwise read the rest of an abandoned result.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := c.Query(ctx, query, args...)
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

// Reader is a Client, or what embeds one.
type Reader interface {
	Conn
	Each(ctx context.Context, scan func(Rows) error, query string, args ...any) error
	EachWith(ctx context.Context, scan func(Rows) error, query string, tables ...Table) error
}

// Collect returns all of a query's rows.
func Collect[T any](ctx context.Context, c Reader, scan func(Rows, *T) error, query string, args ...any) (all []T, err error) {
	err = c.Each(ctx, Into(&all, scan), query, args...)
	return all, err
}

// Into makes a scan that appends each row to a slice.
func Into[T any](all *[]T, scan func(Rows, *T) error) func(Rows) error {
	return func(row Rows) error {
		*all = append(*all, *new(T))
		return scan(row, &(*all)[len(*all)-1])
	}
}

// Value scans a row of one column.
func Value[T any](row Rows, value *T) error { return row.Scan(value) }

// One returns the only value of a query.
func One[T any](ctx context.Context, c Conn, query string, args ...any) (value T, err error) {
	err = c.QueryRow(ctx, query, args...).Scan(&value)
	return value, err
}

// Any reports whether there is a row in what follows FROM, as in "t WHERE n > ?". It stops at the first.
func Any(ctx context.Context, c Conn, from string, args ...any) (bool, error) {
	return One[bool](ctx, c, "SELECT toBool(count()) FROM (SELECT 1 FROM "+from+" LIMIT 1)", args...)
}

// Table travels beside a query as data. As text, its values would count against
// the size of a query, and take longer to parse than their rows to read.
type Table struct {
	name  string
	types []column.Type
	// columns holds a slice for each type.
	columns []any
	rows    int
}

// Empty reports whether the table has no rows.
func (t Table) Empty() bool { return t.rows == 0 }

// Keys lets a query say "key IN name".
func Keys[K Key](name string, keys []K) Table {
	return Table{name, []column.Type{typeOf[K]()}, []any{keys}, len(keys)}
}

// Key is a type that a Table's column can have.
type Key interface{ int64 | uint64 | string }

func typeOf[K Key]() column.Type {
	switch any(*new(K)).(type) {
	case int64:
		return "Int64"
	case uint64:
		return "UInt64"
	default:
		return "String"
	}
}

// Pairs lets a query say "(first, second) IN name".
func Pairs[A, B Key](name string, firsts []A, seconds []B) Table {
	return Table{name, []column.Type{typeOf[A](), typeOf[B]()}, []any{firsts, seconds}, len(firsts)}
}

// EachWith is Each for a query that names tables of its own.
func (c *Client) EachWith(ctx context.Context, scan func(Rows) error, query string, tables ...Table) error {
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
		ctx = ch.Context(ctx, ch.WithExternalTable(sent))
	}
	return c.Each(ctx, scan, query)
}

// EachWanted reads nothing for no keys. The query knows them as the table "wanted".
func EachWanted[K Key](ctx context.Context, c Reader, keys []K, scan func(Rows) error, query string) error {
	if len(keys) == 0 {
		return nil
	}
	return c.EachWith(ctx, scan, query, Keys("wanted", keys))
}

// readerSettings suit the many small queries of users and auditors.
var readerSettings = Settings{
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

// Polling is for the tiny queries that every node repeats all day, which would otherwise fill ClickHouse's log.
func Polling(ctx context.Context) context.Context {
	settings := maps.Clone(readerSettings)
	settings["max_threads"] = 1
	return WithSettings(ctx, settings)
}

// EachUnlogged is EachWith for a query that may hold a keyword, which then reaches no log and no error.
func (c *Client) EachUnlogged(ctx context.Context, tuning Settings, scan func(Rows) error, query string, tables ...Table) error {
	settings := maps.Clone(readerSettings)
	maps.Copy(settings, tuning)
	err := c.EachWith(WithSettings(ctx, settings), scan, query, tables...)
	switch exception, refused := errors.AsType[*ch.Exception](err); {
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
