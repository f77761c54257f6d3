package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// optionalTable is all that is particular to one.
type optionalTable struct {
	name string
	// holds is ingest.OptionalTable.Holds.
	holds string
	// columns are in the order that Wildfire's migrations leave, up to the last that is used.
	columns []wildfireColumn
	// events appends what a change means. The rows are borrowed.
	events func(into *schema.Batch, c rowChange)
}

// rowChange is a change from the log, or a copied row.
type rowChange struct {
	// An insert and a copy have no old row, and a delete no new one.
	old, new row
	// The version below is free too.
	version uint64
	// When it was committed, in Unix milliseconds. It is 0 in a copy.
	at int64
}

var optionalTables = append(slices.Clip(directoryTables), filteredTable)

// optionalNamed returns nil for any other table.
func optionalNamed(table string) *optionalTable {
	if i := slices.IndexFunc(optionalTables, func(t optionalTable) bool { return strings.EqualFold(t.name, table) }); i >= 0 {
		return &optionalTables[i]
	}
	return nil
}

func optionalNames() (names []string) {
	for _, table := range optionalTables {
		names = append(names, table.name)
	}
	return names
}

var _ ingest.OptionalSource = (*Source)(nil)

// OptionalTables says which of them the account can read.
func (s *Source) OptionalTables(ctx context.Context) ([]ingest.OptionalTable, error) {
	tables := make([]ingest.OptionalTable, len(optionalTables))
	for i, table := range optionalTables {
		_, err := s.usedColumns(ctx, table.name)
		obstacle, isHalt := errors.AsType[*fault.Halt](err)
		if err != nil && !isHalt {
			return nil, err
		}
		tables[i] = ingest.OptionalTable{Name: table.name, Holds: table.holds, Obstacle: obstacle}
	}
	return tables, nil
}

// usedColumns asks for the whole table, because the log's rows cannot be read without the place of every column.
func (s *Source) usedColumns(ctx context.Context, table string) (used []string, err error) {
	result, err := s.db.QueryContext(ctx, "SELECT * FROM "+s.qualified(table)+" LIMIT 0")
	switch {
	case hasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR):
		return nil, fault.SourceSetup.Haltf("set directory_url to the MySQL database that has Wildfire's users and groups", "the database %s lacks them", s.database)
	case hasCode(err, deniedCodes...):
		return nil, s.missingGrants(ctx, "read them", "SELECT ON "+s.qualified(table))
	case err != nil:
		return nil, fmt.Errorf("look for the table %s: %w", table, err)
	}
	defer result.Close()
	names, err := result.Columns()
	if err = errors.Join(err, result.Err()); err != nil {
		return nil, fmt.Errorf("read the columns of %s: %w", table, err)
	}
	fields, missing := fieldsOf(table, names)
	if missing != nil {
		return nil, fault.SourceSetup.Haltf(restoreColumns, "the table %s cannot be read: %v", table, missing)
	}
	for i, meaning := range fields {
		if meaning != unused {
			used = append(used, quote(names[i]))
		}
	}
	return used, nil
}

const optionalChunkBytes = 4 << 20

// ReadOptional goes by the primary key. It takes no locks, and selects only the columns that are archived.
func (s *Source) ReadOptional(ctx context.Context, job *schema.Copy, maxRows int) (*schema.Batch, error) {
	columns, err := s.usedColumns(ctx, job.Table)
	if err != nil {
		return nil, err
	}
	text := fmt.Sprintf("SELECT %s FROM %s WHERE id >= %d ORDER BY id LIMIT %d", strings.Join(columns, ","), s.qualified(job.Table), job.NextMid, maxRows)
	table, chunk := optionalNamed(job.Table), new(schema.Batch)
	var rows, bytes int
	var lastID int64
	_, err = roundTrip(ctx, s.db, []string{text}, []selection{{table: job.Table, visit: func(r row) error {
		if bytes > optionalChunkBytes {
			return ingest.ErrTooLarge
		}
		table.events(chunk, rowChange{new: r, version: job.Version})
		rows, bytes, lastID = rows+1, bytes+r.textBytes(), r[idField].Number
		return nil
	}}})
	full := rows == maxRows || errors.Is(err, ingest.ErrTooLarge)
	if err != nil && !errors.Is(err, ingest.ErrTooLarge) {
		return nil, err
	}
	job.RowsDone, job.NextMid = job.RowsDone+int64(rows), schema.AllMids.To
	if full {
		job.NextMid = lastID + 1
	}
	return chunk, nil
}

func (r row) textBytes() (size int) {
	for _, value := range r {
		size += len(value.Text)
	}
	return size
}
