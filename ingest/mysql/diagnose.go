package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/internal/fault"
	"wfarchive/schema/wildfire"
)

// Long enough to outlast an outage over a holiday.
const advisedRetention = 7 * 24 * time.Hour

var errBinlogOff = fault.SourceSetup.Haltf("set log_bin and server_id under [mysqld] in my.cnf, remove skip-log-bin, and restart the server",
	"the binary log is off")

// check makes one of a function that only looks for a problem on this server.
func (srv *server) check(name string, find func(context.Context, *server) error) fault.Check {
	return fault.Check{Name: name, Run: func(ctx context.Context) (fault.Finding, error) { return fault.Finding{}, find(ctx, srv) }}
}

// requirements are what ingest cannot run without.
func (s *Source) requirements(srv *server) []fault.Check {
	ofLog := []fault.Check{
		srv.check("MySQL binary log", s.checkLog),
		srv.check("MySQL binlog_format", requireSetting("binlog_format", "ROW")),
		srv.check("MySQL binlog_row_image", requireSetting("binlog_row_image", "FULL")),
		srv.check("MySQL replica logging", s.checkReplica),
	}
	if s.onlyDirectory {
		return ofLog
	}
	return append(ofLog,
		srv.check("MySQL SELECT grant", func(ctx context.Context, _ *server) error { return s.checkSelect(ctx) }),
		srv.check("MySQL system versioning", func(ctx context.Context, srv *server) error { return s.checkVersioning(ctx, srv.conn, "") }),
		srv.check("MySQL foreign keys", s.checkCascades),
	)
}

// Diagnose checks grants and settings.
func (s *Source) Diagnose(ctx context.Context) []fault.Finding {
	srv, err := s.connect(ctx)
	if err != nil {
		return []fault.Finding{{Check: "MySQL connection", Verdict: fault.Failed, Detail: err.Error(), Fix: "start the server, or correct " + s.urlName()}}
	}
	defer srv.close()
	needed := append(s.requirements(srv), srv.check("MySQL replication grant", s.checkDump))
	if s.onlyDirectory {
		return fault.RunChecks(ctx, needed...)
	}
	retention, tables := srv.check("MySQL binary log retention", checkRetention), srv.check("MySQL message tables", s.checkTables)
	indexes := srv.check("MySQL _mid indexes", s.checkIndexes)
	// Missing indexes are a failure only if a copy would be refused.
	_, err = s.rangeTables(ctx, nil)
	retention.Advisory, tables.Advisory, indexes.Advisory = true, true, !fault.IsHalt(err)
	return fault.RunChecks(ctx, append(needed, retention, tables, indexes)...)
}

// unchecked keeps another check's problem from being reported twice.
func unchecked(err error) error {
	if halt, ok := errors.AsType[*fault.Halt](err); ok {
		return errors.New(halt.Cause)
	}
	return err
}

func (s *Source) checkLog(ctx context.Context, srv *server) error {
	status, err := s.logStatus(ctx, srv)
	if err != nil {
		return err
	}
	lists := func(filter string) bool { return slices.ContainsFunc(strings.Split(filter, ","), srv.IsDatabase) }
	switch {
	case status.only != "" && !lists(status.only):
		return fault.SourceSetup.Haltf("add binlog-do-db="+s.database+" to my.cnf, restart the server, and "+fault.RepairCommand,
			"binlog-do-db leaves %s out of the binary log", s.database)
	case status.only == "" && lists(status.ignored):
		return fault.SourceSetup.Haltf("remove binlog-ignore-db="+s.database+" from my.cnf, restart the server, and "+fault.RepairCommand,
			"binlog-ignore-db leaves %s out of the binary log", s.database)
	}
	return nil
}

func (s *Source) checkDump(ctx context.Context, srv *server) error {
	status, err := s.logStatus(ctx, srv)
	if err != nil {
		return unchecked(err)
	}
	_, err = s.fileStart(ctx, srv, status.end.File)
	return err
}

func requireSetting(variable, value string) func(context.Context, *server) error {
	return func(_ context.Context, srv *server) error {
		if actual := srv.variables[variable]; actual != value {
			return fault.SourceSetup.Haltf(srv.setting(variable, value)+", then restart the IM server so that its connections take it up",
				"%s is %s, not %s", variable, actual, value)
		}
		return nil
	}
}

// setting says how to change a variable for good.
func (srv *server) setting(variable, value string) string {
	if srv.isMySQLFrom("8.0.0") {
		return fmt.Sprintf("run `SET PERSIST %s = %s;`", variable, value)
	}
	return fmt.Sprintf("run `SET GLOBAL %s = %s;` and put the same in my.cnf", variable, value)
}

func (s *Source) checkReplica(ctx context.Context, srv *server) error {
	variable, statement, reset := "log_slave_updates", "SHOW SLAVE STATUS", "RESET SLAVE ALL"
	if srv.mariaDB {
		statement = "SHOW ALL SLAVES STATUS"
	} else if srv.isMySQLFrom("8.0.26") {
		variable, statement, reset = "log_replica_updates", "SHOW REPLICA STATUS", "RESET REPLICA ALL"
	}
	if srv.variables[variable] == "ON" {
		return nil
	}
	channels, err := query(ctx, srv.conn, statement)
	switch {
	case hasCode(err, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR):
		privilege := "REPLICATION CLIENT"
		if srv.mariaDB {
			privilege = "SLAVE MONITOR"
		}
		return s.missingGrants(ctx, "see whether the server is a replica", privilege+" ON *.*")
	case err != nil:
		return fmt.Errorf("see whether the server is a replica: %w", err)
	case len(channels) > 0:
		return fault.SourceSetup.Haltf(fmt.Sprintf("set %s=ON in my.cnf and restart it, or point the source URL at the primary; if it is the primary now, run `%s;`", variable, reset),
			"the server is a replica that does not log what it replicates")
	}
	return nil
}

func (s *Source) selectGrant() string { return "SELECT ON " + quote(s.database) + ".*" }

// noGrants names every grant, since a user who cannot see the database is a new one.
func (s *Source) noGrants(ctx context.Context) error {
	srv, err := s.connect(ctx)
	if err != nil {
		return err
	}
	srv.close()
	grants := []string{s.selectGrant(), "REPLICATION SLAVE, REPLICATION CLIENT ON *.*"}
	if srv.mariaDB {
		grants = append(grants, "SLAVE MONITOR ON *.*")
	}
	return s.missingGrants(ctx, "read the database "+quote(s.database), grants...)
}

func (s *Source) missingGrants(ctx context.Context, action string, grants ...string) error {
	var account string
	if err := s.db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account); err != nil {
		return fmt.Errorf("the MySQL user may not %s: %w", action, err)
	}
	user, host := account, "%"
	if at := strings.LastIndexByte(account, '@'); at >= 0 {
		user, host = account[:at], account[at+1:]
	}
	statements := make([]string, len(grants))
	for i, grant := range grants {
		statements[i] = fmt.Sprintf("GRANT %s TO %s@%s;", grant, literal(user), literal(host))
	}
	return fault.SourceSetup.Haltf("run "+strings.Join(statements, "\n"), "the MySQL user %s may not %s", account, action)
}

// LogRetention returns how long the server keeps its binary log; 0 means for ever.
func (s *Source) LogRetention(ctx context.Context) (time.Duration, error) {
	srv, err := s.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer srv.close()
	return srv.retention(), nil
}

func (srv *server) retention() time.Duration {
	if srv.variables["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0
	}
	days, _ := strconv.ParseFloat(srv.variables["expire_logs_days"], 64) // absent from MySQL 8.4
	return cmp.Or(time.Duration(number(srv.variables["binlog_expire_logs_seconds"]))*time.Second, time.Duration(days*float64(24*time.Hour)))
}

func checkRetention(_ context.Context, srv *server) error {
	kept := srv.retention()
	if kept == 0 || kept >= advisedRetention {
		return nil
	}
	variable, unit := "binlog_expire_logs_seconds", time.Second
	if srv.variables[variable] == "" {
		variable, unit = "expire_logs_days", 24*time.Hour
	}
	return fault.SourceSetup.Haltf(srv.setting(variable, strconv.Itoa(int(advisedRetention/unit))),
		"the binary log is kept for only %s, and a longer stop of ingest needs a repair", kept)
}

func (s *Source) checkTables(ctx context.Context, _ *server) error {
	tables, err := s.tables(ctx, nil)
	if err == nil && len(tables) == 0 {
		return fault.SourceSetup.Haltf("name Wildfire's database in the source URL", "the database %s has no message tables", s.database)
	}
	return unchecked(err)
}

func (s *Source) checkIndexes(ctx context.Context, _ *server) error {
	shapes, err := s.readShapes(ctx)
	var fixes []string
	for _, table := range slices.Sorted(maps.Keys(shapes)) {
		if shapes[table].unindexed {
			fixes = append(fixes, fmt.Sprintf("ALTER TABLE %s ADD INDEX mid_index (_mid), ALGORITHM=INPLACE, LOCK=NONE;", s.qualified(table)))
		}
	}
	if len(fixes) == 0 {
		return unchecked(err)
	}
	return fault.SourceSetup.Haltf(strings.Join(fixes, "\n"), "message tables without an index on _mid (%d) are scanned whole for each chunk of a copy or a verification", len(fixes))
}

// Two features make the log an untrue account of a table. With MariaDB's system
// versioning, an update is followed by an insert of the old row, and a delete is
// an update. What a foreign key cascades into a table is not logged at all.

// checkVersioning looks at one table, or with no name given, at all message tables.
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
		if table != "" || wildfire.KindOf(row[0]) != wildfire.OtherTable {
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
