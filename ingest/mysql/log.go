package mysql

import (
	"cmp"
	"context"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
)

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
