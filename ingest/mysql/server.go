package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// errOtherServer is an outage: the next Resume decides how to go on.
var errOtherServer = errors.New("another server now answers at the source's address")

var (
	// allTables are the message tables.
	allTables      = ingest.Tables(wildfire.TableKinds...)
	capturedTables = slices.Concat(allTables, optionalNames())
)

// server is whichever machine answered one connection. Behind one address
// that can change at any time, so facts that belong together are read through conn.
type server struct {
	sqltext.Scope
	conn      *sql.Conn
	variables map[string]string
	mariaDB   bool
}

const variablesQuery = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_uuid', 'server_id', 'hostname', 'port',
	'lower_case_table_names', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata',
	'gtid_mode', 'log_slave_updates',
	'log_replica_updates', 'binlog_expire_logs_seconds', 'binlog_expire_logs_auto_purge', 'expire_logs_days')`

func (s *Source) connect(ctx context.Context) (*server, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to MySQL at %s: %w", s.config.Addr, err)
	}
	variables, err := queryPairs(ctx, conn, variablesQuery)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("read MySQL's settings: %w", err)
	}
	return &server{
		Scope:     sqltext.Scope{Database: s.database, FoldsCase: variables["lower_case_table_names"] != "0", Tables: capturedTables},
		conn:      conn,
		variables: variables,
		mariaDB:   strings.Contains(variables["version"], "MariaDB"),
	}, nil
}

// Locate adds the machine to the server's identity, which is often left at its
// default on MariaDB, and is the same in all clones of a virtual machine.
func (s *Source) Locate(ctx context.Context) (*schema.Site, error) {
	srv, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer srv.close()
	site := &schema.Site{Database: s.database, Server: srv.identity() + "@" + srv.variables["hostname"] + ":" + srv.variables["port"]}
	if srv.FoldsCase {
		site.Database = strings.ToLower(s.database)
	}
	return site, nil
}

func (srv *server) close() { _ = srv.conn.Close() }

func (srv *server) identityVariable() string {
	if srv.mariaDB {
		return "server_id"
	}
	return "server_uuid"
}

func (srv *server) identity() string { return srv.variables[srv.identityVariable()] }

func (srv *server) hasGTIDs() bool { return srv.mariaDB || srv.variables["gtid_mode"] == "ON" }

// isMySQLFrom reports whether this is MySQL of the given release or a later one.
func (srv *server) isMySQLFrom(release string) bool {
	version, _, _ := strings.Cut(srv.variables["version"], "-")
	order, err := gomysql.CompareServerVersions(version, release)
	return !srv.mariaDB && err == nil && order >= 0
}

// statusStatement returns the log's last file, its size, and the two database filters.
func (srv *server) statusStatement() string {
	if srv.isMySQLFrom("8.2.0") {
		return "SHOW BINARY LOG STATUS"
	}
	return "SHOW MASTER STATUS"
}

// serverLog reads the log of this one server.
func (s *Source) serverLog(ctx context.Context, srv *server) binlog.Server {
	return binlog.Server{
		Addr: s.config.Addr, User: s.config.User, Password: s.config.Passwd, TLS: s.config.TLS,
		MariaDB: srv.mariaDB, Timeout: s.timeout, Greet: srv.greet,
		Denied: func() error { return s.missingGrants(ctx, "read the binary log", "REPLICATION SLAVE ON *.*") },
	}
}

// greet makes sure that a dump's connection has reached this same server.
func (srv *server) greet(conn *client.Conn) error {
	result, err := conn.Execute("SELECT CAST(@@" + srv.identityVariable() + " AS CHAR)")
	if err != nil {
		return err
	}
	if identity, _ := result.GetString(0, 0); identity != srv.identity() {
		return errOtherServer
	}
	// By default the server hangs up on a reader that is held up for a minute.
	_, err = conn.Execute("SET SESSION net_write_timeout = 3600")
	return err
}

// fileStart returns the position before the first transaction of a file.
func (s *Source) fileStart(ctx context.Context, srv *server, file string) (position, error) {
	start := position{Server: srv.identity(), Point: binlog.Point{File: file, Offset: binlog.FirstOffset}}
	err := s.serverLog(ctx, srv).Read(ctx, start.Point, func(d *binlog.Dump, e *binlog.Event) error {
		if e.Kind != replication.PREVIOUS_GTIDS_EVENT && e.Kind != replication.MARIADB_GTID_LIST_EVENT && e.Kind != replication.HEARTBEAT_EVENT {
			return nil
		}
		start.Created = d.Created
		if !srv.hasGTIDs() {
			return binlog.ErrEnough
		}
		earlier, err := binlog.ParseGTIDs(srv.mariaDB, new(""))
		if err == nil {
			err = earlier.AddEarlierFiles(e)
			start.GTIDs = earlier.Text()
		}
		return cmp.Or(err, binlog.ErrEnough)
	})
	return start, err
}

func (srv *server) statementOf(e *binlog.Event) sqltext.Statement {
	text, database, mode, err := e.Query()
	switch {
	case err != nil:
		return sqltext.Statement{Verb: sqltext.Undecodable}
	case string(text) == "BEGIN":
		return sqltext.Statement{Verb: sqltext.Begins}
	}
	return srv.Parse(string(text), string(database), mode)
}
