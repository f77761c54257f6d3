package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/ingest/purging"
	"wfarchive/internal/stage"
)

// Chat's writes queue behind a statement that holds a table's lock, and also behind one that only
// waits for it, as it would for hours during a dump. The server's own timeouts are whole seconds,
// so a second connection kills the statement sooner. They remain for a purge that freezes.
const (
	// maxLocked covers getting the lock and the checks under it.
	maxLocked = 400 * time.Millisecond
	// maxLockWait is how long a change of definition may wait for a lock.
	maxLockWait  = 200 * time.Millisecond
	lockWaitPoll = 50 * time.Millisecond
)

// killable is a connection of its own, which is closed after one use.
type killable struct {
	*sql.Conn
	id int64
}

func (p *purge) openKillable(ctx context.Context) (c killable, err error) {
	if c.Conn, err = p.patient.Conn(ctx); err != nil {
		return c, err
	}
	if err := c.QueryRowContext(ctx, purgeSettings+", lock_wait_timeout = 1; SELECT CONNECTION_ID()").Scan(&c.id); err != nil {
		_ = c.Close()
		return c, err
	}
	return c, nil
}

// kill needs no answer: it fails if the connection has ended by itself.
func (p *purge) kill(ctx context.Context, what string, c killable) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.timeout)
	defer cancel()
	_, _ = p.srv.conn.ExecContext(ctx, fmt.Sprintf("KILL %s %d", what, c.id))
}

func tableInUse(table string) error {
	return purging.Busy(table + " cannot be locked in time: a long transaction or a dump is using it, or the server is very busy")
}

// whileLocked locks a table and some of the purge's own, lets the watch catch up, and runs check. If that
// passes in time, it runs the last statement. Nothing else can change the table in between.
func (p *purge) whileLocked(ctx context.Context, table string, own []string, last string, check func(context.Context, *sql.Conn) error) error {
	if tied, err := p.tiedTables(ctx); err != nil {
		return err
	} else if tied[strings.ToLower(table)] != "" {
		return errUnfit
	}
	conn, err := p.openKillable(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tables := []string{p.qualified(table)}
	for _, other := range own {
		tables = append(tables, p.qualified(other))
	}
	locks := strings.Join(tables, " WRITE, ") + " WRITE"
	brief, cancel := context.WithTimeout(ctx, maxLocked)
	defer cancel()
	killed := make(chan struct{})
	spare := context.AfterFunc(brief, func() {
		defer close(killed)
		p.kill(ctx, "CONNECTION", conn)
	})
	if _, err = conn.ExecContext(brief, "SET wait_timeout = 1; LOCK TABLES "+locks); err == nil {
		err = p.catchUp(brief, conn.Conn, table)
	}
	if err == nil {
		err = check(brief, conn.Conn)
	}
	if brief.Err() != nil || !spare() {
		<-killed
		return tableInUse(table)
	}
	if err != nil {
		return err
	}
	return p.giveWay(ctx, conn, table, last)
}

// giveWay runs a statement that is all or nothing, and stops it if it waits for a lock or ctx ends.
func (p *purge) giveWay(ctx context.Context, conn killable, table, statement string) error {
	running, ended := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for since := time.Now(); stage.Sleep(running, lockWaitPoll); {
			state, err := query(running, p.db, "SELECT state FROM information_schema.processlist WHERE id = ?", conn.id)
			if err != nil || len(state) == 0 || !strings.HasPrefix(state[0][0], "Waiting for") || !strings.HasSuffix(state[0][0], "lock") {
				since = time.Now()
			} else if time.Since(since) >= maxLockWait {
				p.kill(ctx, "QUERY", conn)
			}
		}
		if ctx.Err() != nil {
			p.kill(ctx, "QUERY", conn)
		}
	})
	_, err := conn.ExecContext(ctx, statement)
	ended()
	watching.Wait()
	if hasCode(err, gomysql.ER_QUERY_INTERRUPTED, gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK) {
		return tableInUse(table)
	}
	return err
}
