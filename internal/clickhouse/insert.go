package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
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

// Insert writes rows in one statement. Nil means that they are stored.
func Insert[T any](ctx context.Context, conn Conn, table string, rows []T, columns ...Column[T]) error {
	ctx, cancel := context.WithTimeout(ctx, InsertTimeout)
	defer cancel()
	in := NewInsertion(conn, table, columns...)
	defer in.Abandon()
	if err := in.Add(ctx, rows); err != nil {
		return err
	}
	return in.Finish()
}

// Insertion is one INSERT statement that takes its rows in several goes.
type Insertion[T any] struct {
	conn    Conn
	table   string
	columns []Column[T]
	// batch is nil until the first row.
	batch driver.Batch
	rows  int
}

// NewInsertion sends nothing yet. It must be abandoned, even after Finish.
func NewInsertion[T any](conn Conn, table string, columns ...Column[T]) *Insertion[T] {
	return &Insertion[T]{conn: conn, table: table, columns: columns}
}

// Add sends rows on their way. The first call's context governs the whole statement.
func (in *Insertion[T]) Add(ctx context.Context, rows []T) error {
	in.rows += len(rows)
	for block := range slices.Chunk(rows, blockRows) {
		if err := in.makeRoom(ctx); err != nil {
			return in.failed(err)
		}
		for i, column := range in.columns {
			if err := in.batch.Column(i).Append(column.values(block)); err != nil {
				return in.failed(err)
			}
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
func (in *Insertion[T]) Finish() error {
	if in.rows == 0 {
		return nil
	}
	return in.failed(in.batch.Send())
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
