package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/schema/wildfire"
)

// tables lists those of the wanted message tables that exist now. None wanted means all.
func (s *Source) tables(ctx context.Context, wanted []string) ([]string, error) {
	if err := s.checkSelect(ctx); err != nil {
		return nil, err
	}
	rows, err := query(ctx, s.db, "SHOW TABLES FROM "+quote(s.database))
	if err != nil && !hasCode(err, gomysql.ER_BAD_DB_ERROR) {
		return nil, fmt.Errorf("list the message tables: %w", err)
	}
	var tables []string
	for _, row := range rows {
		isWanted := len(wanted) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return strings.EqualFold(name, row[0]) })
		if isWanted && wildfire.KindOf(row[0]) != wildfire.OtherTable {
			tables = append(tables, row[0])
		}
	}
	return tables, nil
}

var deniedCodes = []uint16{gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR, gomysql.ER_DBACCESS_DENIED_ERROR}

// checkSelect makes sure that no message table is hidden, because the server
// leaves out of its lists what the user may not read.
func (s *Source) checkSelect(ctx context.Context) error {
	denied := func(table string) (bool, error) {
		_, err := query(ctx, s.db, "SELECT * FROM "+s.qualified(table)+" LIMIT 0")
		switch {
		case hasCode(err, deniedCodes...):
			return true, nil
		case err == nil || hasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR):
			return false, nil
		}
		return false, fmt.Errorf("check the SELECT grant: %w", err)
	}
	// Only a user who may read the whole database is told that a table does not exist.
	if perTable, err := denied("wfarchive_grant_check"); !perTable {
		return err
	}
	for _, table := range allTables {
		if hidden, err := denied(table); err != nil {
			return err
		} else if hidden {
			return s.missingGrants(ctx, "read the table "+table, s.selectGrant())
		}
	}
	return nil
}

// EstimateRows adds up the server's statistics.
func (s *Source) EstimateRows(ctx context.Context, wanted []string) (total int64, err error) {
	estimates, err := s.estimates(ctx, wanted)
	for _, rows := range estimates {
		total += int64(rows)
	}
	return total, err
}

// MySQL 8 otherwise answers from a copy that may be a day old. Other servers pass over the comment.
const freshStatistics = "SET autocommit = 1 /*!80003 , information_schema_stats_expiry = 0 */;"

// estimates is tables, with how many rows the server believes each to hold.
func (s *Source) estimates(ctx context.Context, wanted []string) (map[string]uint64, error) {
	tables, err := s.tables(ctx, wanted)
	if err != nil {
		return nil, err
	}
	counts, err := queryPairs(ctx, s.db, freshStatistics+"SELECT table_name, table_rows FROM information_schema.tables WHERE table_schema = "+literal(s.database))
	if err != nil {
		return nil, fmt.Errorf("estimate the number of rows: %w", err)
	}
	estimates := map[string]uint64{}
	for _, table := range tables {
		estimates[table] = number(counts[strings.ToLower(table)])
	}
	return estimates, nil
}

func literal(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}
