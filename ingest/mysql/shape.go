package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

const (
	// fewRows is above any count at which MySQL prefers a whole index to one range of it.
	fewRows = 10
	// Every range read scans all rows that have no index on _mid, so a copy's cost grows with their square.
	unindexedLimit = 2_000_000
)

// shape says how a table is read fastest. One that is out of date may make a
// statement slow or make the server refuse it, but never changes its rows.
type shape struct {
	// columns is the list to select.
	columns string
	// midIndex names an index led by _mid, if one is known.
	midIndex string
	// unindexed means that the table is known to have none.
	unindexed bool
	// keyedByID means that id leads the primary key.
	keyedByID bool
	// rows is how many the server's statistics count.
	rows uint64
}

// listsIDs reports whether a table's index tells the ids in a range cheaply. Asked
// for ids alone, MySQL may read the whole index if it believes the table to be empty,
// or if the index is unique, as that of the bodies is.
func (sh shape) listsIDs(kind wildfire.TableKind) bool {
	return kind == wildfire.UserTable && sh.keyedByID && sh.midIndex != "" && sh.rows >= fewRows
}

// copiedColumns lists what a copy uses of each kind of table. Only a body is ranked by its age.
var copiedColumns = func() (lists [len(wildfireColumns)]string) {
	for _, kind := range wildfire.TableKinds {
		var names []string
		for _, col := range wildfireColumns[kind] {
			if col.field != unused && (kind == wildfire.BodyTable || col.field != writtenField && col.field != idField) {
				names = append(names, col.name)
			}
		}
		lists[kind] = strings.Join(names, ",")
	}
	return lists
}()

// readShapes describes the indexes of the message tables that exist now.
func (s *Source) readShapes(ctx context.Context) (map[string]shape, error) {
	estimates, err := s.estimates(ctx, nil)
	if err != nil {
		return nil, err
	}
	leaders, err := query(ctx, s.db, `SELECT table_name, LOWER(column_name), index_name FROM information_schema.statistics
		WHERE table_schema = ? AND column_name IN ('_mid', 'id') AND seq_in_index = 1`, s.database)
	if err != nil {
		return nil, fmt.Errorf("list the indexes: %w", err)
	}
	shapes := map[string]shape{}
	for table, rows := range estimates {
		shapes[table] = shape{unindexed: true, rows: rows}
	}
	for _, leader := range leaders {
		table, column, index := leader[0], leader[1], leader[2]
		sh, isMessageTable := shapes[table]
		switch {
		case !isMessageTable:
			continue
		case column == "id":
			sh.keyedByID = sh.keyedByID || index == "PRIMARY"
		case sh.midIndex != "PRIMARY":
			sh.midIndex, sh.unindexed = index, false
		}
		shapes[table] = sh
	}
	return shapes, nil
}

// shapeCache remembers readShapes for a minute, and what the server's refusals have shown.
type shapeCache struct {
	mu     sync.Mutex
	loaded time.Time
	tables map[string]shape
	// short marks the kinds of which some table lacks a column, as on older installs.
	short [len(wildfireColumns)]bool
}

// shapedTables is tables, with the shape of each made known.
func (s *Source) shapedTables(ctx context.Context, wanted []string) ([]string, error) {
	tables, err := s.tables(ctx, wanted)
	if err != nil {
		return nil, err
	}
	c := &s.shapes
	c.mu.Lock()
	defer c.mu.Unlock()
	isNew := func(table string) bool { _, known := c.tables[table]; return !known }
	if time.Since(c.loaded) > time.Minute || slices.ContainsFunc(tables, isNew) {
		shapes, err := s.readShapes(ctx)
		if err != nil {
			return nil, err
		}
		c.loaded, c.tables = time.Now(), shapes
	}
	return tables, nil
}

// rangeTables is shapedTables, but halts rather than let range reads take quadratic time.
func (s *Source) rangeTables(ctx context.Context, wanted []string) ([]string, error) {
	tables, err := s.shapedTables(ctx, wanted)
	var rows uint64
	for _, table := range tables {
		if sh := s.shapes.of(table); sh.unindexed {
			rows += sh.rows
		}
	}
	if rows > unindexedLimit {
		return nil, fault.SourceSetup.Haltf("run the ALTER TABLE statements that `wfarchive doctor` prints",
			"over %d message rows have no index on _mid, so every step of a copy or a verify would scan them all", unindexedLimit)
	}
	return tables, err
}

func (c *shapeCache) of(table string) shape {
	c.mu.Lock()
	defer c.mu.Unlock()
	sh, kind := c.tables[table], wildfire.KindOf(table)
	sh.columns = copiedColumns[kind]
	if c.short[kind] {
		sh.columns = "*"
	}
	return sh
}

// correct learns from an error in reading a table, and returns its shape.
func (c *shapeCache) correct(table string, err error) shape {
	c.mu.Lock()
	switch {
	case hasCode(err, gomysql.ER_BAD_FIELD_ERROR):
		c.short[wildfire.KindOf(table)] = true
	case hasCode(err, gomysql.ER_KEY_DOES_NOT_EXITS):
		// The index was dropped, or is invisible.
		c.tables[table] = shape{unindexed: true}
	}
	c.mu.Unlock()
	return c.of(table)
}
