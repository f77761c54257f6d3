package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

// Table maps of other databases could otherwise fill the cache.
const maxLayouts = 4096

// layout is a table map with the meaning of its columns worked out.
type layout struct {
	// Empty for a table that the archive does not read.
	table   string
	kind    wildfire.TableKind
	columns []binlog.Column
	// Nil for a message table.
	optional *optionalTable
	// Whether its rows are read.
	followed bool
	// Why the table's rows cannot be read.
	problem *fault.Halt
}

// layouts works out which column is which. By default the log gives only
// types, and the live schema is that of today, not of the row. So the order is
// carried along with the position, and the live one is taken only after
// looking through the rest of the log for later changes.
type layouts struct {
	cache  map[string]*layout
	orders columnOrders
	// One query describes all tables. It serves for the backlog, up to describedUntil.
	described      map[string][]liveColumn
	describedUntil binlog.Point
	// The character set of each collation id.
	charsets map[string]string
	// The last change to each table's column order, in the log up to scanned.
	lastReordered map[string]binlog.Point
	scanned       binlog.Point
}

// layoutOf takes a table map. Its id is part of the cache's key, because a new
// id is the only sign of a change that was kept out of the log. An error is an outage.
func (f *follower) layoutOf(e *binlog.Event) (*layout, error) {
	if cached := f.cache[string(e.Body)]; cached != nil {
		if cached.optional == nil || cached.followed == f.follows(cached.table) {
			return cached, nil
		}
		// The grants have changed, and with them what the server describes.
		f.described = nil
	}
	database, table, description := e.TableName()
	l := &layout{table: f.srv.Captured(database, table)}
	l.optional = optionalNamed(l.table)
	l.followed = l.table != "" && (l.optional == nil || f.follows(l.table))
	if l.followed {
		l.kind = wildfire.KindOf(l.table)
		m, err := binlog.ParseTableMap(description, f.srv.mariaDB)
		if err != nil {
			l.problem = unreadablef(upgrade, "the log's description of %s cannot be read: %v", l.table, err)
		} else if err := f.bind(l, m); err != nil {
			halt, isHalt := errors.AsType[*fault.Halt](err)
			if !isHalt {
				return nil, err
			}
			l.problem = halt
		}
	}
	if len(f.cache) >= maxLayouts {
		clear(f.cache)
	}
	f.cache[string(e.Body)] = l
	return l, nil
}

func (f *follower) bind(l *layout, m *binlog.TableMap) error {
	if f.srv.mariaDB {
		// Versioning may have been added outside the log.
		if err := f.source.checkVersioning(f.ctx, f.source.db, l.table); err != nil {
			return err
		}
	}
	live, err := f.describe(l.table)
	if err != nil {
		return err
	}
	names := m.Names
	if names == nil {
		if names, err = f.orderOf(l.table, m, namesOf(live)); err != nil {
			return err
		}
	}
	f.orders.set(l.table, names[:min(len(names), len(m.Columns))])
	fields, err := loggedFields(m, l.table, names)
	if err != nil {
		return unreadablef(restoreColumns, "the logged rows of %s cannot be read: %v", l.table, err)
	}
	for i, meaning := range fields {
		col := &m.Columns[i]
		col.Slot = uint8(meaning)
		// MariaDB by default, and MySQL 5.7, log neither signs nor character sets.
		var today liveColumn
		if j := slices.IndexFunc(live, func(c liveColumn) bool { return c.name == names[i] }); j >= 0 {
			today = live[j]
		}
		if !m.HasSignedness {
			col.Unsigned = today.unsigned
		}
		if !meaning.isText() {
			continue
		}
		charset, logged := f.charsets[strconv.FormatUint(col.Collation, 10)]
		if !logged {
			charset = today.charset
		}
		if err := col.ReadAs(charset); err != nil {
			return unreadablef("convert the table to utf8mb4", "the logged rows of %s cannot be read: %v", l.table, err)
		}
	}
	l.columns = m.Columns
	return nil
}

// loggedFields gives the meaning of the logged columns, if their types agree with the names.
func loggedFields(m *binlog.TableMap, table string, names []string) ([]field, error) {
	fields, err := fieldsOf(table, names[:min(len(names), len(m.Columns))])
	for i, meaning := range fields {
		if !meaning.fits(&m.Columns[i]) {
			return nil, fmt.Errorf("its column %s has an unexpected type", names[i])
		}
	}
	return fields, err
}

// describe returns a table's live columns, or none if it is gone.
func (f *follower) describe(table string) (live []liveColumn, err error) {
	if f.described == nil {
		f.describedUntil = f.latest.Load().Point
		if f.charsets, err = queryPairs(f.ctx, f.source.db, "SELECT id, character_set_name FROM information_schema.collations WHERE id > 0"); err != nil {
			return nil, fmt.Errorf("list the collations: %w", err)
		}
		if f.described, err = f.srv.liveColumns(f.ctx, f.source.db, ""); err != nil {
			return nil, err
		}
	}
	if f.at.Before(f.describedUntil) {
		return f.described[table], nil
	}
	one, err := f.srv.liveColumns(f.ctx, f.source.db, table)
	return one[table], err
}

// orderOf names the columns of a table map that does not. Say that the order
// known at this point of the log is (id, _mid, _seq), and the table today is
//
//	(id, _mid, _seq, note)  Columns were only appended, so today's names fit.
//	(id, _seq, _mid)        If an ALTER lies further on in the log, the row came before
//	                        it and has the known order. If none does, it was kept out of
//	                        the log, and only a type that misfits the known order tells
//	                        that the row came after it. Here none does: the row is unreadable.
func (f *follower) orderOf(table string, m *binlog.TableMap, live []string) ([]string, error) {
	known := f.orders.get(table)
	appended := known != nil && startsWith(live, known)
	// Otherwise the row has further columns that may be Wildfire's, and may have moved since.
	covered := known != nil && (len(m.Columns) <= len(known) || startsWith(known, wildfireOrder(table)))
	switch {
	case known == nil:
	case appended && covered:
		return live, nil
	case len(live) == 0 && len(m.Columns) <= len(known):
		return known, nil
	}
	reordered, err := f.reorderedLater(table)
	if err != nil {
		return nil, err
	}
	_, misfit := loggedFields(m, table, known)
	switch {
	case reordered && covered:
		return known, nil
	case !reordered && appended:
		return live, nil
	case reordered || len(live) < len(m.Columns):
	case known == nil || misfit != nil || startsWith(known, live):
		// If the change was kept out of the log, the types show that this row came after it.
		return live, nil
	case optionalNamed(table) != nil && slices.Equal(known, wildfireOrder(table)):
		// That order was only assumed: a position from before the table was followed says nothing of it.
		return live, nil
	}
	var prevention string
	if f.srv.variables["binlog_row_metadata"] != "" { // MySQL 5.7 has no such setting
		prevention = f.srv.setting("binlog_row_metadata", "FULL")
	}
	return nil, unreadablef(prevention, "the columns of %s were changed, and the log does not say in which order a row has them", table)
}

// reorderedLater reads ahead to the end of the log, on a connection of its own.
func (f *follower) reorderedLater(table string) (bool, error) {
	end, err := f.probeEnd()
	if err != nil {
		return false, err
	}
	if f.scanned.Before(f.boundary) {
		f.scanned = f.boundary
	}
	if f.scanned.Before(end.Point) {
		err = f.source.serverLog(f.ctx, f.srv).Read(f.ctx, f.scanned, func(d *binlog.Dump, e *binlog.Event) error {
			if e.IsQuery() && !e.Damaged {
				for _, change := range f.srv.statementOf(e).Effects {
					if change.Action == sqltext.Reordered || change.Action == sqltext.Removed {
						f.lastReordered[change.Table] = d.At
					}
				}
			}
			if d.At.Before(end.Point) || d.At.Offset > binlog.LastStartOffset || e.Kind == replication.ROTATE_EVENT {
				return nil
			}
			f.scanned = d.At
			return binlog.ErrEnough
		})
	}
	return f.at.Before(f.lastReordered[table]), err
}

// forget drops what was worked out for a table that a statement has changed.
func (l *layouts) forget(table string) {
	for description, cached := range l.cache {
		if cached.table == table {
			delete(l.cache, description)
		}
	}
}
