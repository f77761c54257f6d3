package mysql

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/fault"
)

// position is a transaction boundary, with all that a reader must know there.
type position struct {
	Server string `json:"server"`
	binlog.Point
	// When the file was begun. It tells files of the same name apart.
	Created uint32 `json:"created"`
	// Nil while the server writes no GTIDs.
	GTIDs *string `json:"gtids,omitempty"`
	// The tables whose columns are not in Wildfire's order, under their column names.
	Columns map[string][]string `json:"columns,omitempty"`
	// The prepared XA transactions that touch no message table.
	Prepared []string `json:"prepared,omitempty"`
}

func (p position) String() string {
	text, _ := json.Marshal(p) // strings and numbers cannot fail
	return string(text)
}

func parsePosition(text string) (position, error) {
	var p position
	if json.Unmarshal([]byte(text), &p) != nil || p.Server == "" || p.File == "" || p.Offset < binlog.FirstOffset || p.Offset > binlog.LastStartOffset {
		return p, fault.SourceSetup.Haltf("point the source URL at the database that this archive was made from, or use a new stream and archive",
			"the saved position is not a point in a MySQL binary log")
	}
	return p, nil
}

// Resume checks the server's settings and that its log goes on from a position.
func (s *Source) Resume(ctx context.Context, text string) (ingest.Resumption, error) {
	saved, err := parsePosition(text)
	if err != nil {
		return ingest.Resumption{}, err
	}
	srv, err := s.connect(ctx)
	if err != nil {
		return ingest.Resumption{}, err
	}
	defer srv.close()
	for _, requirement := range s.requirements(srv) {
		if _, err := requirement.Run(ctx); err != nil {
			return ingest.Resumption{}, err
		}
	}
	rows, err := query(ctx, srv.conn, "SHOW BINARY LOGS")
	if err != nil {
		return ingest.Resumption{}, fmt.Errorf("list the binary logs: %w", err)
	}
	if len(rows) == 0 {
		return ingest.Resumption{}, errBinlogOff
	}
	fileEnds := make([]binlog.Point, len(rows))
	for i, row := range rows {
		fileEnds[i] = pointOf(row)
	}

	next, moved := saved, saved.Server != srv.identity()
	var gap string
	if moved {
		next, gap, err = s.relocate(ctx, srv, saved, fileEnds[len(fileEnds)-1])
	} else {
		gap, err = s.findGap(ctx, srv, saved, fileEnds)
	}
	if err == nil && gap != "" {
		next, err = s.fileStart(ctx, srv, fileEnds[0].File)
		next.Columns, moved = saved.Columns, false
	}
	if err != nil {
		return ingest.Resumption{}, err
	}
	return ingest.Resumption{Position: next.String(), Moved: moved, Gap: gap}, nil
}

// findGap says why a server's own log no longer holds a position, if it does not.
func (s *Source) findGap(ctx context.Context, srv *server, saved position, fileEnds []binlog.Point) (string, error) {
	i := slices.IndexFunc(fileEnds, func(end binlog.Point) bool { return end.File == saved.File })
	if i < 0 {
		return fmt.Sprintf("the binary log %s is gone; the oldest is now %s", saved.File, fileEnds[0].File), nil
	}
	start, err := s.fileStart(ctx, srv, saved.File)
	if err != nil || start.Created == saved.Created && saved.Offset <= fileEnds[i].Offset {
		return "", err
	}
	return fmt.Sprintf("the binary log %s is not the one that was being read: the log was reset, or the server was restored", saved.File), nil
}

// relocate finds, in another server's log, the first transaction that has not
// been read, or says why that cannot be done.
func (s *Source) relocate(ctx context.Context, srv *server, saved position, end binlog.Point) (next position, gap string, err error) {
	replaced := fmt.Sprintf("the server %s has replaced %s", srv.identity(), saved.Server)
	if saved.GTIDs == nil || !srv.hasGTIDs() {
		return next, replaced + ", and without GTIDs their logs cannot be matched", nil
	}
	executedText, err := srv.executedGTIDs(ctx)
	if err != nil {
		return next, "", err
	}
	executed, err := binlog.ParseGTIDs(srv.mariaDB, executedText)
	if err != nil {
		return next, "", err
	}
	// GTIDs of the other flavor do not parse.
	read, foreign := binlog.ParseGTIDs(srv.mariaDB, saved.GTIDs)
	if foreign != nil || !executed.Contains(read) {
		return next, replaced + ", and lacks transactions that were already read", nil
	}

	next = saved
	next.Server = srv.identity()
	err = s.serverLog(ctx, srv).ReadAfter(ctx, read, func(d *binlog.Dump, e *binlog.Event) error {
		switch {
		case e.OpensTransaction():
			next.Point = binlog.Point{File: d.At.File, Offset: d.Start}
		case e.Kind == replication.HEARTBEAT_EVENT && !(binlog.Point{File: d.At.File, Offset: d.Sent}).Before(end):
			next.Point = binlog.Point{File: d.At.File, Offset: d.Sent}
		default:
			return nil
		}
		next.Created = d.Created
		return binlog.ErrEnough
	})
	if hasCode(err, gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG) || next.Offset > binlog.LastStartOffset {
		return next, replaced + ", and its binary log does not reach back to the last transaction read", nil
	}
	return next, "", err
}
