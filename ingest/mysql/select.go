package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

const restoreColumns = "give the table Wildfire's columns again, or rename it"

// selection is one SELECT from one table. Its result is read by column name.
type selection struct {
	table string
	// text writes the statement. It is asked again if the table proves to be other than its shape said.
	text  func(shape) string
	visit func(row) error
}

// selectAll runs the selections in two round trips, and passes over tables that
// were dropped since they were listed.
//
// Users' timelines have connections of their own. With MySQL's shipped settings
// a connection keeps 250 tables open, so one that went round all 292 would have
// to open each again every time, which costs ten times as much as a short SELECT.
func (s *Source) selectAll(ctx context.Context, selections []selection) error {
	for _, db := range []*sql.DB{s.db, s.timelineDB} {
		share := slices.DeleteFunc(slices.Clone(selections), func(sel selection) bool {
			return (wildfire.KindOf(sel.table) == wildfire.UserTable) != (db == s.timelineDB)
		})
		if err := s.selectOn(ctx, db, share); err != nil {
			return err
		}
	}
	return nil
}

func (s *Source) selectOn(ctx context.Context, db *sql.DB, selections []selection) error {
	for len(selections) > 0 {
		texts := make([]string, len(selections))
		for i, sel := range selections {
			texts[i] = sel.text(s.shapes.of(sel.table))
		}
		done, err := roundTrip(ctx, db, texts, selections)
		if err == nil || errors.Is(err, ingest.ErrTooLarge) || fault.IsHalt(err) {
			return err
		}
		selections = selections[done:]
		switch {
		case len(selections) == 0:
		case hasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR):
			selections = selections[1:]
			continue
		case selections[0].text(s.shapes.correct(selections[0].table, err)) != texts[done]:
			continue
		case hasCode(err, gomysql.ER_BAD_FIELD_ERROR):
			return fault.SourceSetup.Haltf(restoreColumns, "the table %s cannot be read: it lacks _mid or id", selections[0].table)
		}
		return fmt.Errorf("read the message tables: %w", err)
	}
	return nil
}

// roundTrip works below database/sql, which would convert and copy each value.
func roundTrip(ctx context.Context, db *sql.DB, texts []string, selections []selection) (done int, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	var failure error
	err = conn.Raw(func(raw any) error {
		var results driver.Rows
		results, failure = raw.(driver.QueryerContext).QueryContext(ctx,
			"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;"+strings.Join(texts, ";"), nil)
		for failure == nil {
			if failure = selections[done].scan(results, strings.HasPrefix(texts[done], "SELECT *")); failure != nil {
				break
			}
			done++
			if done == len(selections) {
				return results.Close()
			}
			failure = results.(driver.RowsNextResultSet).NextResultSet()
		}
		// Hanging up stops the server; closing the results would read them to their end.
		return driver.ErrBadConn
	})
	if failure != nil {
		return done, failure
	}
	return done, err
}

func (sel selection) scan(result driver.Rows, allColumns bool) error {
	fields, missing := fieldsOf(sel.table, result.Columns())
	values := make([]driver.Value, len(fields))
	r := newRow(sel.table)
	for {
		if err := result.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// The server has checked that named columns exist.
		if missing != nil && allColumns {
			return fault.SourceSetup.Haltf(restoreColumns, "the table %s cannot be read: %v", sel.table, missing)
		}
		clear(r)
		for i, f := range fields {
			if f != unused && !r.set(f, values[i]) {
				return fault.SourceSetup.Haltf(restoreColumns, "the table %s cannot be read: its column %s has an unexpected type", sel.table, result.Columns()[i])
			}
		}
		if err := sel.visit(r); err != nil {
			return err
		}
	}
}

// set stores a value from a query, and reports whether its type suits the field.
func (r row) set(f field, value driver.Value) bool {
	switch value := value.(type) {
	case nil:
		return true
	case uint64:
		return r.set(f, int64(value))
	case int64:
		r[f].Number = value
		return !f.isText()
	case []byte:
		if f.isText() {
			r[f].Text = value
			return true
		}
		if f == writtenField && len(value) >= len(time.DateTime) {
			r[f].Number = binlog.CivilSeconds(decimal(value[:4]), decimal(value[5:7]), decimal(value[8:10]),
				decimal(value[11:13]), decimal(value[14:16]), decimal(value[17:19]))
			return true
		}
	}
	return false
}

func decimal(digits []byte) (n uint64) {
	for _, digit := range digits {
		n = n*10 + uint64(digit-'0')
	}
	return n
}
