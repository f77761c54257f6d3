package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

// Two features make the log an untrue account of a table. With MariaDB's system
// versioning, an update is followed by an insert of the old row, and a delete is
// an update. What a foreign key cascades into a table is not logged at all.

// checkVersioning looks at one message table, or with no name given, at all of them.
func (s *Source) checkVersioning(ctx context.Context, db querier, table string) error {
	text := "SELECT table_name FROM information_schema.tables WHERE table_type = 'SYSTEM VERSIONED' AND table_schema = " + literal(s.database)
	if table != "" {
		text += " AND table_name = " + literal(table)
	}
	tables, err := query(ctx, db, text)
	if err != nil {
		return fmt.Errorf("look for system versioning: %w", err)
	}
	var fixes []string
	for _, row := range tables {
		if wildfire.KindOf(row[0]) != wildfire.OtherTable {
			fixes = append(fixes, fmt.Sprintf("ALTER TABLE %s DROP SYSTEM VERSIONING;", s.qualified(row[0])))
		}
	}
	if len(fixes) == 0 {
		return nil
	}
	return fault.SourceSetup.Haltf(strings.Join(fixes, "\n"),
		"message tables have system versioning, with which the binary log shows an edit as undone and a delete as an edit; dropping it removes their history")
}

var cascadingKey = regexp.MustCompile(`(?m)^ *CONSTRAINT (.+) FOREIGN KEY .* ON (DELETE|UPDATE) (CASCADE|SET)`)

// checkCascades reads the tables' definitions, because MariaDB lists a key's
// rules only for users who may do more than read.
func (s *Source) checkCascades(ctx context.Context, srv *server) error {
	tables, err := query(ctx, srv.conn, `SELECT DISTINCT table_name FROM information_schema.key_column_usage
		WHERE table_schema = ? AND referenced_table_name IS NOT NULL`, s.database)
	if err != nil {
		return fmt.Errorf("list the foreign keys: %w", err)
	}
	var fixes []string
	for _, row := range tables {
		if wildfire.KindOf(row[0]) == wildfire.OtherTable {
			continue
		}
		definition, err := query(ctx, srv.conn, "SHOW CREATE TABLE "+s.qualified(row[0]))
		if err != nil {
			return fmt.Errorf("read the foreign keys of %s: %w", row[0], err)
		}
		for _, key := range cascadingKey.FindAllStringSubmatch(definition[0][1], -1) {
			fixes = append(fixes, fmt.Sprintf("ALTER TABLE %s DROP FOREIGN KEY %s;", s.qualified(row[0]), key[1]))
		}
	}
	if len(fixes) == 0 {
		return nil
	}
	return fault.SourceSetup.Haltf(strings.Join(fixes, "\n"), "foreign keys can cascade into message tables, and the binary log does not show such changes")
}

// stopAtUntraceable also stops where versioning is dropped, so that the copy
// after a repair outranks every row that was logged with it.
func (f *follower) stopAtUntraceable(table string) error {
	return f.giveUp(table, unreadablef("remove what `wfarchive doctor` names",
		"%s has had system versioning or a cascading foreign key, by the statement at %s, so the log does not show its changes truly", table, f.at))
}
