package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/fault"
)

const (
	// InsertTimeout turns a silent connection into an error that can be retried.
	InsertTimeout = time.Minute
	// Blocks this small reuse their buffers and stay in the processor's cache.
	// ClickHouse joins them into one part.
	blockRows = 4096
)

// Column is one column of an insert, drawn from rows of type T.
type Column[T any] struct {
	name   string
	values func(rows []T) any
}

// Col declares a column whose values the driver takes as one typed slice.
func Col[T, V any](name string, value func(T) V) Column[T] {
	return Column[T]{name: name, values: func(rows []T) any {
		values := make([]V, len(rows))
		for i, row := range rows {
			values[i] = value(row)
		}
		return values
	}}
}

// Values gives a typed slice for each column's name.
func Values[T any](rows []T, columns []Column[T]) map[string]any {
	values := make(map[string]any, len(columns))
	for _, column := range columns {
		values[column.name] = column.values(rows)
	}
	return values
}

// Witness sees what inserts send. It may serve several that finish together.
type Witness interface {
	Sending(ctx context.Context, table string, columns map[string]any) error
	// Finishing comes before any row can be stored, and Finished after all of a table's are.
	Finishing(ctx context.Context) error
	Finished(table string)
}

// Witnessed is a Conn all of whose inserts have a witness.
type Witnessed interface{ Witness() Witness }

type nobody struct{}

func (nobody) Sending(context.Context, string, map[string]any) error { return nil }
func (nobody) Finishing(context.Context) error                       { return nil }
func (nobody) Finished(string)                                       {}

// Insert writes rows in one statement. Nil means that they are stored.
func Insert[T any](ctx context.Context, conn Conn, table string, rows []T, columns ...Column[T]) error {
	ctx, cancel := context.WithTimeout(ctx, InsertTimeout)
	defer cancel()
	in := NewInsertion(conn, table, columns...)
	defer in.Abandon()
	if err := in.Add(ctx, rows); err != nil {
		return err
	}
	return in.Finish(ctx)
}

// Insertion is one INSERT statement that takes its rows in several goes.
type Insertion[T any] struct {
	conn    Conn
	table   string
	columns []Column[T]
	witness Witness
	// batch is nil until the first row.
	batch driver.Batch
	rows  int
}

// NewInsertion sends nothing yet. It must be abandoned, even after Finish.
func NewInsertion[T any](conn Conn, table string, columns ...Column[T]) *Insertion[T] {
	in := &Insertion[T]{conn: conn, table: table, columns: columns, witness: nobody{}}
	if witnessed, ok := conn.(Witnessed); ok {
		in.witness = witnessed.Witness()
	}
	return in
}

// Add sends rows on their way. The first call's context governs the whole statement.
func (in *Insertion[T]) Add(ctx context.Context, rows []T) error {
	in.rows += len(rows)
	for block := range slices.Chunk(rows, blockRows) {
		if err := in.makeRoom(ctx); err != nil {
			return in.failed(err)
		}
		values := Values(block, in.columns)
		for i, column := range in.columns {
			if err := in.batch.Column(i).Append(values[column.name]); err != nil {
				return in.failed(err)
			}
		}
		if err := in.witness.Sending(ctx, in.table, values); err != nil {
			return in.failed(err)
		}
	}
	return nil
}

func (in *Insertion[T]) makeRoom(ctx context.Context) (err error) {
	if in.batch == nil {
		names := make([]string, len(in.columns))
		for i, column := range in.columns {
			names[i] = column.name
		}
		in.batch, err = in.conn.PrepareBatch(ctx, "INSERT INTO "+in.table+" ("+strings.Join(names, ", ")+")")
		return err
	}
	// The driver's Flush heeds no context, and would wait for ever on a frozen server.
	batch, flushed := in.batch, make(chan error, 1)
	go func() { flushed <- batch.Flush() }()
	select {
	case err := <-flushed:
		return err
	case <-ctx.Done():
		in.batch = nil
		go func() {
			<-flushed
			_ = batch.Abort()
		}()
		return ctx.Err()
	}
}

// Finish returns nil once every row is stored.
func (in *Insertion[T]) Finish(ctx context.Context) error {
	if in.rows == 0 {
		return nil
	}
	if err := in.witness.Finishing(ctx); err != nil {
		return in.failed(err)
	}
	if err := in.batch.Send(); err != nil {
		return in.failed(err)
	}
	in.witness.Finished(in.table)
	return nil
}

// Abandon hangs up on a statement that was not finished.
func (in *Insertion[T]) Abandon() {
	if in.batch != nil {
		_ = in.batch.Abort()
	}
}

func (in *Insertion[T]) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("insert %d rows into %s: %w", in.rows, in.table, err)
}

// Mutate rewrites a table's files, as in "DELETE WHERE ...", and returns when
// every replica of every shard has done so. A subquery sees all shards.
func (c *Client) Mutate(ctx context.Context, table, command string, args ...any) error {
	ctx, cancel := Patiently(ctx)
	defer cancel()
	return c.EachShard(ctx, func(conn *Client) error {
		statement := "ALTER TABLE " + c.Local(table) + " " + withProfileCheck(command) + " SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1"
		if err := conn.Exec(ctx, statement, args...); err != nil {
			return explainMutation(ctx, conn, c.Local(table), err)
		}
		return nil
	})
}

// Patiently is for statements that work through a whole table before they
// answer. A deadline replaces the driver's five minutes of waiting.
func Patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 7*24*time.Hour)
}

// ClickHouse runs a mutation under the server's own profile, and ignores the statement's settings.
// With set_overflow_mode = 'break' there, "DELETE WHERE mid NOT IN (the held)" would delete what is
// held. So each mutation first looks at the settings that it got, and fails if they are not ours.

// profileMark finds such a failure in system.mutations.
const profileMark = "wfarchive cannot trust this profile"

// profileCheck is a condition that is false under our settings, and throws under others.
var profileCheck = func() string {
	differs := []string{"notEmpty(getSetting('additional_table_filters'))"}
	for _, name := range slices.Sorted(maps.Keys(rowSettings)) {
		value := strings.ReplaceAll(fmt.Sprintf("%#v", rowSettings[name]), `"`, "'")
		differs = append(differs, fmt.Sprintf("getSetting('%s') != %s", name, value))
	}
	return fmt.Sprintf("(%s) AND throwIf(true, '%s')", strings.Join(differs, " OR "), profileMark)
}()

// withProfileCheck adds the check to a command such as "DELETE WHERE ...".
func withProfileCheck(command string) string {
	return strings.Replace(command, "WHERE ", "WHERE "+profileCheck+" OR ", 1)
}

// explainMutation withdraws a mutation that failed the check. It would otherwise
// run once the profile is put right, by rules that may have changed meanwhile.
func explainMutation(ctx context.Context, conn *Client, table string, failure error) error {
	const refused = "database = currentDatabase() AND table = $1 AND NOT is_done AND position(command, $2) > 0 AND latest_fail_error_code_name = 'FUNCTION_THROW_IF_VALUE_IS_NON_ZERO'"
	if found, err := Any(ctx, conn, "system.mutations WHERE "+refused, table, profileMark); err != nil || !found {
		return failure
	}
	halt := fault.Haltf("take these out of the server's default or background profile, and restart it: "+
		"additional_table_filters, "+strings.Join(slices.Sorted(maps.Keys(rowSettings)), ", "),
		"ClickHouse would delete from %s under a profile that can cut a query short or change its meaning, so nothing was deleted", table)
	return errors.Join(halt, conn.Exec(ctx, "KILL MUTATION WHERE "+refused+" SYNC", table, profileMark))
}
