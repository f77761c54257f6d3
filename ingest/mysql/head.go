package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/stage"
)

// Head returns the end of the log, once every change before it is visible.
func (s *Source) Head(ctx context.Context) (string, error) {
	srv, err := s.connect(ctx)
	if err != nil {
		return "", err
	}
	defer srv.close()
	// Columns come first: a change of them in between is then noticed, not assumed away.
	live, err := srv.liveColumns(ctx, srv.conn, "")
	if err != nil {
		return "", err
	}
	status, err := s.logStatus(ctx, srv)
	if err != nil {
		return "", err
	}
	head := position{Server: srv.identity(), Point: status.end, Columns: ordersOf(live).grouped()}
	if srv.mariaDB {
		err = srv.committedEnd(ctx, &head)
	} else {
		err = srv.awaitCommits(ctx)
	}
	if err != nil {
		return "", err
	}
	if head.Offset > binlog.LastStartOffset {
		return "", errors.New("the binary log is about to begin a new file")
	}
	if srv.hasGTIDs() && !srv.mariaDB {
		if head.GTIDs, err = srv.executedGTIDs(ctx); err != nil {
			return "", err
		}
	}
	start, err := s.fileStart(ctx, srv, head.File)
	if err != nil {
		return "", err
	}
	head.Created = start.Created
	return head.String(), nil
}

type logStatus struct {
	end binlog.Point
	// The values of binlog-do-db and binlog-ignore-db.
	only, ignored string
}

func (s *Source) logStatus(ctx context.Context, srv *server) (logStatus, error) {
	if srv.variables["log_bin"] != "ON" {
		return logStatus{}, errBinlogOff
	}
	rows, err := query(ctx, srv.conn, srv.statusStatement())
	switch {
	case hasCode(err, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR):
		return logStatus{}, s.missingGrants(ctx, "see where the binary log ends", "REPLICATION CLIENT ON *.*")
	case err != nil:
		return logStatus{}, fmt.Errorf("find the end of the binary log: %w", err)
	case len(rows) == 0:
		return logStatus{}, errBinlogOff
	}
	return logStatus{end: pointOf(rows[0]), only: rows[0][2], ignored: rows[0][3]}, nil
}

// pointOf reads a row that begins with a file and its size.
func pointOf(row []string) binlog.Point { return binlog.Point{File: row[0], Offset: number(row[1])} }

func (srv *server) executedGTIDs(ctx context.Context) (*string, error) {
	variable := "gtid_executed"
	if srv.mariaDB {
		variable = "gtid_binlog_pos"
	}
	var executed string
	if err := srv.conn.QueryRowContext(ctx, "SELECT @@GLOBAL."+variable).Scan(&executed); err != nil {
		return nil, fmt.Errorf("read %s: %w", variable, err)
	}
	return new(strings.ReplaceAll(executed, "\n", "")), nil
}

// committedEnd asks MariaDB where in the log its last finished commit ends.
func (srv *server) committedEnd(ctx context.Context, head *position) error {
	status, err := queryPairs(ctx, srv.conn, "SHOW STATUS LIKE 'binlog_snapshot_%'")
	if err != nil {
		return fmt.Errorf("find the last commit: %w", err)
	}
	head.Point = binlog.Point{File: status["binlog_snapshot_file"], Offset: number(status["binlog_snapshot_position"])}
	if err := srv.conn.QueryRowContext(ctx, "SELECT BINLOG_GTID_POS(?, ?)", head.File, head.Offset).Scan(&head.GTIDs); err != nil {
		return fmt.Errorf("find the GTIDs at %s: %w", head.Point, err)
	}
	return nil
}

// awaitCommits returns once all that MySQL has logged so far is visible. A
// transaction is logged first, and may then wait for the disk or for a
// semi-synchronous replica. Meanwhile it owns its GTID, or counts as an
// ongoing anonymous transaction; those finish in the order of the log.
func (srv *server) awaitCommits(ctx context.Context) error {
	var (
		logged uint64
		owners []string
	)
	for round := 0; ; round++ {
		state, err := queryPairs(ctx, srv.conn, `SHOW GLOBAL STATUS WHERE Variable_name IN
			('Binlog_cache_use', 'Binlog_stmt_cache_use', 'Ongoing_anonymous_transaction_count');
			SELECT 'owned', @@GLOBAL.gtid_owned`)
		if err != nil {
			return fmt.Errorf("wait for commits in progress: %w", err)
		}
		loggedNow := number(state["binlog_cache_use"]) + number(state["binlog_stmt_cache_use"])
		anonymous := number(state["ongoing_anonymous_transaction_count"])
		ownersNow := ownedGTIDs(state["owned"])
		if round == 0 {
			logged, owners = loggedNow, ownersNow
		}
		owners = slices.DeleteFunc(owners, func(owner string) bool { return !slices.Contains(ownersNow, owner) })
		if len(owners) == 0 && (anonymous == 0 || loggedNow >= logged+anonymous) {
			return nil
		}
		if !stage.Sleep(ctx, min(time.Duration(round+1)*time.Millisecond, binlog.Pulse)) {
			return context.Cause(ctx)
		}
	}
}

// ownedGTIDs picks the "number#thread" entries out of gtid_owned.
func ownedGTIDs(text string) []string {
	entries := strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == ',' })
	return slices.DeleteFunc(entries, func(entry string) bool { return !strings.Contains(entry, "#") })
}
