package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"wfarchive/ingest/mysql/sqltext"
)

// liveColumn is a column as the server has it now.
type liveColumn struct {
	name, charset string
	unsigned      bool
}

// liveColumns describes one table that the archive reads, or with no name given, all of them.
func (srv *server) liveColumns(ctx context.Context, db querier, table string) (map[string][]liveColumn, error) {
	text := `SELECT table_name, LOWER(column_name), character_set_name, column_type LIKE '%int%unsigned%'
		FROM information_schema.columns WHERE table_schema = ` + literal(srv.Database)
	if table != "" {
		text += " AND table_name = " + literal(table)
	}
	rows, err := query(ctx, db, text+" ORDER BY ordinal_position")
	if err != nil {
		return nil, fmt.Errorf("read the message tables' columns: %w", err)
	}
	tables := map[string][]liveColumn{}
	for _, row := range rows {
		if name := srv.Captured(srv.Database, row[0]); name != "" {
			tables[name] = append(tables[name], liveColumn{name: row[1], charset: row[2], unsigned: row[3] == "1"})
		}
	}
	return tables, nil
}

func namesOf(columns []liveColumn) (names []string) {
	for _, col := range columns {
		names = append(names, col.name)
	}
	return names
}

// columnOrders holds the tables' column names at one point of the log. A table
// is absent while it begins with Wildfire's columns, and nil while its order is unknown.
type columnOrders map[string][]string

func ordersOf(live map[string][]liveColumn) columnOrders {
	orders := columnOrders{}
	for table, columns := range live {
		orders.set(table, namesOf(columns))
	}
	return orders
}

func wildfireOrder(table string) (names []string) {
	for _, col := range columnsOf(table) {
		names = append(names, col.name)
	}
	return names
}

func (o columnOrders) get(table string) []string {
	if names, unusual := o[table]; unusual {
		return names
	}
	return wildfireOrder(table)
}

func (o columnOrders) set(table string, names []string) {
	if startsWith(names, wildfireOrder(table)) {
		delete(o, table)
	} else {
		o[table] = names
	}
}

// follow takes a statement's effect on a table.
func (o columnOrders) follow(change sqltext.Effect) {
	switch change.Action {
	case sqltext.Removed:
		delete(o, change.Table)
	case sqltext.Reordered:
		o.set(change.Table, nil)
	case sqltext.Created:
		columns := change.Columns
		if change.Like != "" {
			columns = o.get(change.Like)
		}
		if known := o.get(change.Table); change.Maybe && (known == nil || !startsWith(columns, known)) {
			columns = nil
		}
		o.set(change.Table, columns)
	}
}

func startsWith(names, start []string) bool {
	return len(names) >= len(start) && slices.EqualFunc(names[:len(start)], start, strings.EqualFold)
}

// grouped is the form kept in a position, where the many shards of a kind share one entry.
func (o columnOrders) grouped() map[string][]string {
	groups := map[string][]string{}
	for _, table := range slices.Sorted(maps.Keys(o)) {
		names := make([]string, len(o[table]))
		for i, name := range o[table] {
			names[i] = strings.ReplaceAll(name, ",", ";") // no Wildfire column has either
		}
		key := strings.Join(names, ",")
		groups[key] = append(groups[key], table)
	}
	return groups
}

func ungroupOrders(groups map[string][]string) columnOrders {
	orders := columnOrders{}
	for key, tables := range groups {
		for _, table := range tables {
			orders[table] = nil
			if key != "" {
				orders[table] = strings.Split(key, ",")
			}
		}
	}
	return orders
}
