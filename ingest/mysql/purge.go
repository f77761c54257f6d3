package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/purging"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

// purgeGrants includes TRIGGER because the server hides triggers from an account without it.
var purgeGrants = []string{"SELECT", "INSERT", "DELETE", "CREATE", "DROP", "ALTER", "LOCK TABLES", "TRIGGER"}

// scratchPrefix begins the name of a table that holds nothing of its own, and can be dropped at any time.
const scratchPrefix = "wfarchive_purge_"

// CheckPurge halts unless the account may purge, and the replicas answer.
func (s *Source) CheckPurge(ctx context.Context, replicas []string) error {
	const mine = ` WHERE grantee = CONCAT('''', SUBSTRING_INDEX(CURRENT_USER(), '@', 1), '''@''', SUBSTRING_INDEX(CURRENT_USER(), '@', -1), '''')`
	granted, err := queryPairs(ctx, s.db, "SELECT privilege_type, 'yes' FROM information_schema.user_privileges"+mine+
		"; SELECT privilege_type, 'yes' FROM information_schema.schema_privileges"+mine+" AND ? LIKE table_schema", s.database)
	if err != nil {
		return fmt.Errorf("list the account's grants: %w", err)
	}
	if missing := slices.DeleteFunc(slices.Clone(purgeGrants), func(grant string) bool { return granted[strings.ToLower(grant)] != "" }); len(missing) > 0 {
		return s.missingGrants(ctx, "purge", strings.Join(missing, ", ")+" ON "+quote(s.database)+".*")
	}
	if _, err := s.Head(ctx); err != nil {
		return err
	}
	srv, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer srv.close()
	if layout, err := srv.topology(ctx); err != nil {
		return err
	} else if layout.readOnly {
		return fault.SourceSetup.Haltf("point purge_url at the server that Wildfire writes to", "MySQL at %s is read-only", s.config.Addr)
	}
	for _, addr := range replicas {
		if _, err := s.replicaLag(ctx, srv, addr); err != nil {
			return fault.SourceSetup.Haltf("correct purge_replicas, whose servers must know the account in purge_url", "%v", err)
		}
	}
	return nil
}

// naming notes the columns of a result.
type naming struct {
	db      querier
	columns []string
}

func (n *naming) QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error) {
	rows, err := n.db.QueryContext(ctx, text, args...)
	if err == nil {
		n.columns, _ = rows.Columns() // It fails only on closed rows.
	}
	return rows, err
}

// stoppedReplica is the lag of one that does not replicate.
const stoppedReplica = time.Duration(math.MaxInt64)

func (s *Source) replicaLag(ctx context.Context, like *server, addr string) (lag time.Duration, err error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		addr = net.JoinHostPort(addr, "3306")
	}
	db, err := s.patientPool(addr)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	named := &naming{db: db}
	channels, err := query(ctx, named, like.replicaStatusStatement())
	if err != nil {
		return 0, fmt.Errorf("cannot read the lag of %s: %w", addr, err)
	}
	column := slices.IndexFunc(named.columns, func(name string) bool { return strings.HasPrefix(name, "Seconds_Behind_") })
	if len(channels) == 0 || column < 0 {
		return 0, fmt.Errorf("%s is not a replica", addr)
	}
	for _, channel := range channels {
		if channel[column] == "" {
			return stoppedReplica, nil
		}
		lag = max(lag, time.Duration(number(channel[column]))*time.Second)
	}
	return lag, nil
}

// purge is one session.
type purge struct {
	*Source
	purging.Job
	// srv.conn is the session's own connection, which holds the lock against a second purge.
	srv     *server
	patient *sql.DB
	log     *pointLog
	batch   purging.Batch
	// unwatched means that some reader of the binlog may be a replica whose lag is not known.
	unwatched bool
}

// pointLog tells at once how far the watch has read, where Reached would leave a locked table waiting for the next pulse.
type pointLog struct {
	*purging.Watch
	at atomic.Pointer[binlog.Point]
}

func (l *pointLog) passed(at binlog.Point) { l.at.Store(&at) }

// BeginPurge refuses while another purge of the database runs.
func (s *Source) BeginPurge(ctx context.Context, job purging.Job) (_ purging.Session, err error) {
	p := &purge{Source: s, Job: job, log: &pointLog{Watch: job.Watch}}
	p.log.passed(binlog.Point{})
	if p.patient, err = s.patientPool(s.config.Addr); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.hangUp()
		}
	}()
	if p.srv, err = s.connect(ctx); err != nil {
		return nil, err
	}
	own, err := p.patient.Conn(ctx)
	if err != nil {
		return nil, err
	}
	p.srv.close()
	p.srv.conn = own
	layout, err := p.srv.topology(ctx)
	if err != nil {
		return nil, err
	}
	p.unwatched = layout.replicas > 0 && len(job.Replicas) == 0
	// The wait lets the server notice that the purge before was killed.
	var locked sql.NullInt64
	if err := p.srv.conn.QueryRowContext(ctx, "SELECT GET_LOCK(CONCAT(?, CRC32(?)), 3)", scratchPrefix, s.database).Scan(&locked); err != nil {
		return nil, fmt.Errorf("look for another purge: %w", err)
	}
	if locked.Int64 != 1 {
		return nil, fault.Coded("purge_running", nil, "another purge of this database is running: `wfarchive status` shows how far it is")
	}
	// The connection may idle through a long verify, or from one quiet window to the next.
	if _, err := p.srv.conn.ExecContext(ctx, purgeSettings+", wait_timeout = 604800"); err != nil {
		return nil, fmt.Errorf("set up the purge's connection: %w", err)
	}
	if err := p.dropScratch(ctx); err != nil {
		return nil, err
	}
	if err := job.Watch.Start(ctx, s, p.log); err != nil {
		return nil, err
	}
	return p, nil
}

// purgeSettings let a copy read without locks, keep an id of 0, and fail rather than alter a value.
const purgeSettings = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,STRICT_ALL_TABLES'"

func (p *purge) hangUp() {
	if p.srv != nil {
		p.srv.close()
	}
	_ = p.patient.Close()
}

func (p *purge) Close() {
	p.Watch.Stop()
	// After a failure. If this fails too, the next purge does it.
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
	defer cancel()
	_ = p.dropScratch(ctx)
	p.hangUp()
}

func (p *purge) dropScratch(ctx context.Context) error {
	tables, err := query(ctx, p.db, "SHOW TABLES FROM "+quote(p.database)+" LIKE "+literal(strings.ReplaceAll(scratchPrefix, "_", `\_`)+"%"))
	for _, table := range tables {
		if err == nil {
			_, err = p.patient.ExecContext(ctx, "DROP TABLE IF EXISTS "+p.qualified(table[0]))
		}
	}
	if err != nil {
		return fmt.Errorf("drop the purge's own tables: %w", err)
	}
	return nil
}

func (p *purge) Finish(context.Context) error { return nil }

func (p *purge) Lagging(ctx context.Context) (string, error) {
	for _, addr := range p.Replicas {
		switch lag, err := p.replicaLag(ctx, p.srv, addr); {
		case err != nil:
			return err.Error(), ctx.Err()
		case lag == stoppedReplica:
			return "the replica " + addr + " has stopped replicating", nil
		case lag > purging.MaxReplicaLag:
			return fmt.Sprintf("the replica %s is %s behind", addr, lag), nil
		}
	}
	return "", nil
}

// errUnfit means that a table cannot be emptied or replaced after all. Nothing was changed.
var errUnfit = errors.New("the table is not as it was planned for")

// Purge falls back on the next dearer method if the table has changed since the plan.
func (p *purge) Purge(ctx context.Context, t purging.Table) error {
	// TRUNCATE holds its lock until the file is gone, so a large table is better swapped for an empty one.
	const quickTruncate = 1 << 30
	renames, err := p.srv.isMySQLFrom("8.0.13"), errUnfit
	if t.Method == purging.Empty && (t.Bytes < quickTruncate || !renames) {
		err = p.Step(ctx, func() error { return p.truncate(ctx, t.Name) })
	}
	if errors.Is(err, errUnfit) && t.Method != purging.Delete && renames {
		err = p.replace(ctx, t)
	}
	if errors.Is(err, errUnfit) {
		if err = p.deleteOld(ctx, t.Name); err == nil && t.Shrink {
			err = p.Step(ctx, func() error { return p.rebuild(ctx, t.Name) })
		}
	}
	if err == nil {
		p.Shrunk(t.Name)
	}
	return err
}

// catchUp returns once the watch has read all that is logged by now. Asked on the
// connection that will remove rows, it also proves that both have reached one server.
func (p *purge) catchUp(ctx context.Context, conn *sql.Conn, table string) error {
	rows, err := query(ctx, conn, "SELECT @@"+p.srv.identityVariable()+"; "+p.srv.statusStatement())
	switch {
	case err != nil:
		return fmt.Errorf("find the end of the binary log: %w", err)
	case len(rows) != 2 || rows[0][0] != p.srv.identity():
		return errOtherServer
	}
	end := pointOf(rows[1])
	return p.Watch.Await(ctx, table, func(time.Time) bool { return !p.log.at.Load().Before(end) })
}

func (p *purge) old() schema.MidRange {
	return schema.MidRange{From: schema.AllMids.From, To: p.Watch.Below}
}

func (p *purge) truncate(ctx context.Context, table string) error {
	if err := p.catchUp(ctx, p.srv.conn, table); err != nil {
		return err
	}
	return p.whileLocked(ctx, table, nil, "TRUNCATE TABLE "+p.qualified(table), func(ctx context.Context, conn *sql.Conn) error {
		staying := fmt.Sprintf("SELECT 1%s WHERE _mid >= %d LIMIT 1;", p.byMid(table), p.Watch.Below)
		if late := p.Watch.Late(p.old()); len(late) > 0 {
			staying += "SELECT 1" + p.byMid(table) + " WHERE _mid IN " + listOf(late) + " LIMIT 1"
		}
		rows, err := query(ctx, conn, staying)
		if err == nil && len(rows) > 0 {
			return errUnfit
		}
		return err
	})
}

// nextBatch returns the last mid of the next batch, which holds whole messages.
func (p *purge) nextBatch(ctx context.Context, conn *sql.Conn, table string, from, through int64) (last int64, err error) {
	err = conn.QueryRowContext(ctx, fmt.Sprintf("SELECT _mid%s WHERE _mid BETWEEN %d AND %d ORDER BY _mid LIMIT %d, 1",
		p.byMid(table), from, through, p.batch.Rows()-1)).Scan(&last)
	if errors.Is(err, sql.ErrNoRows) {
		return through, nil
	}
	return last, err
}

// timed runs one batch's statement, and sizes the next by it.
func (p *purge) timed(ctx context.Context, conn *sql.Conn, statement string) (rows int64, err error) {
	began := time.Now()
	result, err := conn.ExecContext(ctx, statement)
	if err != nil {
		return 0, err
	}
	rows, err = result.RowsAffected()
	p.batch.Took(rows, time.Since(began))
	return rows, err
}

// batchStep leaves a replica that cannot be asked as long again to keep up.
func (p *purge) batchStep(ctx context.Context, step func() error) error {
	return p.Step(ctx, func() error {
		began := time.Now()
		err := step()
		if p.unwatched {
			stage.Sleep(ctx, time.Since(began))
		}
		return err
	})
}

func (p *purge) deleteOld(ctx context.Context, table string) error {
	var done int64
	for left := p.old(); !left.Empty(); {
		err := p.batchStep(ctx, func() error {
			last, err := p.nextBatch(ctx, p.srv.conn, table, left.From, left.To-1)
			if err != nil {
				return err
			}
			rows, err := p.deleteRange(ctx, table, schema.MidRange{From: left.From, To: last + 1})
			if err == nil {
				left.From, done = last+1, done+rows
			}
			return err
		})
		if err != nil {
			return err
		}
		p.Advanced(done)
	}
	return nil
}

func (p *purge) deleteRange(ctx context.Context, table string, mids schema.MidRange) (rows int64, err error) {
	conn := p.srv.conn
	if err := p.catchUp(ctx, conn, table); err != nil {
		return 0, err
	}
	statement, spared := "DELETE FROM "+p.qualified(table)+whereIn(mids), p.Watch.Late(mids)
	if len(spared) > 0 {
		statement += " AND _mid NOT IN " + listOf(spared)
	}
	if _, err := conn.ExecContext(ctx, "BEGIN"); err != nil {
		return 0, err
	}
	if rows, err = p.timed(ctx, conn, statement); hasCode(err, gomysql.ER_LOCK_DEADLOCK, gomysql.ER_LOCK_WAIT_TIMEOUT) {
		err = purging.Busy("another transaction holds rows of " + table)
	}
	if err == nil {
		err = p.catchUp(ctx, conn, table)
	}
	if err == nil {
		err = p.Watch.Confirm(mids, spared)
	}
	if err != nil {
		// If this fails, the connection is gone, and its transaction with it.
		_, _ = conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
		return 0, err
	}
	_, err = conn.ExecContext(ctx, "COMMIT")
	return rows, err
}

// rebuild has the server rewrite a table while it is in use, or refuse.
func (p *purge) rebuild(ctx context.Context, table string) error {
	conn, err := p.openKillable(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return p.giveWay(ctx, conn, table, "ALTER TABLE "+p.qualified(table)+" FORCE, ALGORITHM = INPLACE, LOCK = NONE")
}
