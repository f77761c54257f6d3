package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	sqldriver "github.com/go-sql-driver/mysql"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/purging"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

var _ purging.Source = (*Source)(nil)

// patientPool is for statements that take as long as a table is large. It keeps no
// idle connection, so closing one ends its locks and its transaction.
func (s *Source) patientPool(addr string) (*sql.DB, error) {
	config := s.config.Clone()
	config.Addr, config.ReadTimeout = addr, 0
	if host, _, _ := net.SplitHostPort(addr); config.TLS != nil {
		config.TLS.ServerName = host
	}
	connector, err := sqldriver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0)
	return db, nil
}

// topology is what decides how a server's tables may be purged.
type topology struct {
	// shared means that rows may be written on another server, where our lock does not reach.
	shared bool
	// renames means that tables can be renamed while they are locked.
	renames  bool
	readOnly bool
	// ownFiles means that each table has a file, which can shrink.
	ownFiles bool
	replicas int
}

func (srv *server) replicaStatusStatement() string {
	switch {
	case srv.mariaDB:
		return "SHOW ALL SLAVES STATUS"
	case srv.isMySQLFrom("8.0.22"):
		return "SHOW REPLICA STATUS"
	}
	return "SHOW SLAVE STATUS"
}

func (srv *server) topology(ctx context.Context) (topology, error) {
	variables, err := queryPairs(ctx, srv.conn, `SHOW GLOBAL VARIABLES WHERE Variable_name IN
		('read_only', 'innodb_file_per_table', 'wsrep_on', 'wsrep_provider', 'group_replication_single_primary_mode')`)
	if err != nil {
		return topology{}, fmt.Errorf("read MySQL's settings: %w", err)
	}
	sources, err := query(ctx, srv.conn, srv.replicaStatusStatement())
	if err != nil {
		return topology{}, fmt.Errorf("ask MySQL whether it is a replica: %w", err)
	}
	galera := variables["wsrep_on"] == "ON" && variables["wsrep_provider"] != "none"
	t := topology{
		shared:  len(sources) > 0 || galera || variables["group_replication_single_primary_mode"] == "OFF",
		renames: srv.isMySQLFrom("8.0.13"), readOnly: variables["read_only"] != "OFF", ownFiles: variables["innodb_file_per_table"] != "OFF",
	}
	list := "SHOW SLAVE HOSTS"
	if srv.isMySQLFrom("8.0.22") {
		list = "SHOW REPLICAS"
	}
	// MariaDB wants a further grant for this, and it is only for a warning.
	readers, _ := query(ctx, srv.conn, list)
	t.replicas = len(slices.DeleteFunc(readers, func(reader []string) bool { return reader[1] == binlog.ReaderName }))
	return t, nil
}

// tiedTables returns the tables that have triggers or foreign keys, which a new table would lack and TRUNCATE would pass by.
func (s *Source) tiedTables(ctx context.Context) (map[string]string, error) {
	tied, err := queryPairs(ctx, s.db, `SELECT event_object_table, 'a trigger' FROM information_schema.triggers WHERE event_object_schema = ?;
		SELECT table_name, 'a foreign key' FROM information_schema.referential_constraints WHERE constraint_schema = ?;
		SELECT referenced_table_name, 'a foreign key' FROM information_schema.referential_constraints WHERE unique_constraint_schema = ?`,
		s.database, s.database, s.database)
	if err != nil {
		return nil, fmt.Errorf("list triggers and foreign keys: %w", err)
	}
	return tied, nil
}

// Survey counts each table's old rows, and picks the way that logs the least.
func (s *Source) Survey(ctx context.Context, below int64) (*purging.Survey, error) {
	srv, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer srv.close()
	layout, err := srv.topology(ctx)
	if err != nil {
		return nil, err
	}
	tied, err := s.tiedTables(ctx)
	if err != nil {
		return nil, err
	}
	tables, err := s.measure(ctx, below)
	if err != nil {
		return nil, err
	}
	survey, slow := new(purging.Survey), ""
	for _, measured := range tables {
		t := measured.Table
		t.Shrink = layout.ownFiles && t.WorthShrinking()
		obstacle := ""
		switch reason := tied[strings.ToLower(t.Name)]; {
		case t.Rows > 0 && measured.engine != "InnoDB":
			return nil, fault.SourceSetup.Haltf("run ALTER TABLE "+s.qualified(t.Name)+" ENGINE = InnoDB", "%s has no transactions, and deleting from it would stall chat", t.Name)
		case reason != "":
			obstacle = t.Name + " has " + reason
		case layout.shared:
			obstacle = "the server also takes rows from other servers"
		case t.Kept > 0 && !layout.renames:
			obstacle = "the server is not MySQL 8.0.13 or later"
		}
		rowBytes := float64(measured.dataBytes) / float64(max(t.Rows+t.Kept, 1))
		switch {
		case !t.Shrink:
			t.Method, t.Logged = purging.Delete, int64(rowBytes*float64(t.Rows))
		case obstacle != "":
			t.Method, t.Logged, t.Spare = purging.Delete, int64(rowBytes*float64(t.Rows)), t.Bytes-t.Freed()
			slow = obstacle
		case t.Kept == 0:
			t.Method = purging.Empty
		default:
			t.Method, t.Logged, t.Spare = purging.Copy, int64(rowBytes*float64(t.Kept)), t.Bytes-t.Freed()
		}
		survey.Tables = append(survey.Tables, t)
	}
	warn := func(applies bool, code, detail, fix string) {
		if applies {
			survey.Warnings = append(survey.Warnings, purging.Warning{Code: code, Detail: detail, Fix: fix})
		}
	}
	warn(slow != "", "rows_deleted", "rows are deleted and logged one by one, because "+slow, "see that the disk has room for the binlog")
	warn(!layout.ownFiles, "shared_tablespace", "the tables share one file, which never shrinks", "set innodb_file_per_table to ON")
	warn(layout.replicas > 0, purging.ReplicasWarning, fmt.Sprintf("%d replicas or other programs read the binlog, and their lag is not known", layout.replicas),
		"name the replicas in purge_replicas")
	return survey, nil
}

type measuredTable struct {
	purging.Table
	engine    string
	dataBytes int64
}

// measure counts by the index on _mid, and takes the sizes from the server's statistics.
func (s *Source) measure(ctx context.Context, below int64) (tables []measuredTable, err error) {
	names, err := s.shapedTables(ctx, nil)
	if err != nil {
		return nil, err
	}
	db, err := s.patientPool(s.config.Addr)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	db.SetMaxIdleConns(1)
	sizes, err := query(ctx, db, freshStatistics+`SELECT table_name, engine, table_rows, data_length, index_length, data_free
		FROM information_schema.tables WHERE table_schema = `+literal(s.database))
	if err != nil {
		return nil, fmt.Errorf("measure the tables: %w", err)
	}
	for _, size := range sizes {
		if !slices.Contains(names, size[0]) || wildfire.KindOf(size[0]) == wildfire.OtherTable {
			continue
		}
		t := measuredTable{Table: purging.Table{Name: size[0], Unused: int64(number(size[5]))}, engine: size[1], dataBytes: int64(number(size[3]))}
		t.Bytes = t.dataBytes + int64(number(size[4])) + t.Unused
		err := db.QueryRowContext(ctx, "SELECT COUNT(*)"+s.byMid(t.Name)+fmt.Sprintf(" WHERE _mid < %d", below)).Scan(&t.Rows)
		if err == nil {
			err = db.QueryRowContext(ctx, fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1%s WHERE _mid >= %d LIMIT %d) AS kept",
				s.byMid(t.Name), below, t.CountedKept()+1)).Scan(&t.Kept)
		}
		if err != nil {
			return nil, fmt.Errorf("count the rows to purge in %s: %w", t.Name, err)
		}
		if t.Kept > t.CountedKept() {
			t.Kept = max(t.Kept, int64(number(size[2]))-t.Rows)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func (s *Source) byMid(table string) string { return s.fromMidIndex(table, s.shapes.of(table)) }

// Small enough to keep locks, undo log and replica lag short.
const scriptBatchRows = 20_000

// PurgeScript returns plain statements, which any client can run, stop and run again.
func (s *Source) PurgeScript(ctx context.Context, below int64) (string, error) {
	survey, err := s.Survey(ctx, below)
	if err != nil {
		return "", err
	}
	var script strings.Builder
	fmt.Fprintf(&script, "-- Deletes the messages sent before %s, and gives their disk back. It is safe to stop and to run again.\n"+
		"SET autocommit = 1, lock_wait_timeout = 1;\n", schema.MidTime(below).Format(time.RFC3339))
	for _, t := range purging.InOrder(survey.Tables) {
		table := s.qualified(t.Name)
		if t.Method == purging.Empty {
			// The script may run days later, so it looks again, under a lock. If a row has come, the deletes below do the work.
			fmt.Fprintf(&script, "LOCK TABLES %[1]s WRITE;\nSET @purge = IF(EXISTS(SELECT 1 FROM %[1]s WHERE _mid >= %[2]d), 'DO 0', %[3]s);\n"+
				"PREPARE emptying FROM @purge;\nEXECUTE emptying;\nUNLOCK TABLES;\n", table, below, literal("TRUNCATE TABLE "+table))
		}
		script.WriteString(strings.Repeat(fmt.Sprintf("DELETE FROM %s WHERE _mid < %d ORDER BY _mid LIMIT %d;\n", table, below, scriptBatchRows), int(t.Rows/scriptBatchRows+1)))
		if t.Shrink && t.Method != purging.Empty {
			fmt.Fprintf(&script, "OPTIMIZE TABLE %s;\n", table)
		}
	}
	return script.String(), nil
}
