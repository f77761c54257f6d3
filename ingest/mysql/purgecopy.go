package mysql

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"wfarchive/ingest/mysql/sqltext"
	"wfarchive/ingest/purging"
)

// Deleting nine tenths of a table logs every one of those rows, and frees nothing until the table
// is rewritten. So the tenth that stays is copied to a new table instead, while chat goes on:
//
//	round 1   copies the mids from the release up to the table's highest, 900
//	          meanwhile 901 and 902 are sent, and the log shows that 750 is recalled
//	round 2   copies 750 again, and 901 to 902
//	...       until a round has little to do
//	the last  runs under the table's lock, and ends with the two tables trading names
//
// Until that rename the table is untouched, and after it the old one has nothing that is needed.
// The new table's name tells ingest which rows it lacks, so that it need not copy the table again.

const (
	// A round of this many rows fits well under the lock.
	smallRound = 200
	// On a very busy table none is that small, and the lock is tried anyway.
	maxRounds = 10
)

// replacement is the new table for one that is being purged.
type replacement struct {
	*purge
	plan    purging.Table
	name    string
	columns string
	// through is the highest mid that has been copied, and stale those below it that must be copied again.
	through int64
	stale   []int64
	copied  int64
}

var (
	nextID = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
	// CREATE TABLE ... LIKE would put the new table on another disk.
	placed = regexp.MustCompile(`DATA DIRECTORY|TABLESPACE`)
)

func (p *purge) definition(ctx context.Context, conn *sql.Conn, table string) (string, error) {
	var name, definition string
	err := conn.QueryRowContext(ctx, "SHOW CREATE TABLE "+p.qualified(table)).Scan(&name, &definition)
	return nextID.ReplaceAllString(definition, ""), err
}

func (p *purge) replace(ctx context.Context, t purging.Table) error {
	conn := p.srv.conn
	definition, err := p.definition(ctx, conn, t.Name)
	if err != nil {
		return err
	}
	if placed.MatchString(strings.ReplaceAll(definition, "TABLESPACE `innodb_file_per_table`", "")) {
		return errUnfit
	}
	// No other purge, not even one that has lost its lock, can mistake a table of this name for its own.
	id := strings.ToLower(rand.Text()[:10])
	r := &replacement{purge: p, plan: t, name: fmt.Sprintf("%s%d_%s", sqltext.TrimmedPrefix, p.Watch.Below, id), through: p.Watch.Below - 1}
	defer p.Watch.Track(math.MinInt64)
	if err := p.Step(ctx, func() error { return r.create(ctx) }); err != nil {
		return err
	}
	swap := fmt.Sprintf("RENAME TABLE %s TO %s, %s TO %[1]s", p.qualified(t.Name), p.qualified(scratchPrefix+"old_"+id), p.qualified(r.name))
	swapping := p.Step(ctx, func() error {
		if err := r.closeIn(ctx); err != nil {
			return err
		}
		return p.whileLocked(ctx, t.Name, []string{r.name}, swap, func(ctx context.Context, conn *sql.Conn) error {
			if now, err := p.definition(ctx, conn, t.Name); err != nil {
				return err
			} else if now != definition {
				return errUnfit
			}
			_, err := r.round(ctx, conn, true)
			return err
		})
	})
	if swapping != nil && !errors.Is(swapping, errUnfit) {
		return swapping
	}
	return cmp.Or(p.dropScratch(ctx), swapping)
}

func (r *replacement) create(ctx context.Context) error {
	columns, err := query(ctx, r.srv.conn, `SELECT column_name FROM information_schema.columns
		WHERE table_schema = ? AND table_name = ? AND generation_expression = '' ORDER BY ordinal_position`, r.database, r.plan.Name)
	if err != nil {
		return err
	}
	var names []string
	for _, column := range columns {
		names = append(names, quote(column[0]))
	}
	r.columns = strings.Join(names, ",")
	// Tracking begins first, so a message that becomes late is in one list or the other.
	r.Watch.Track(r.through)
	r.stale = r.Watch.Late(r.old())
	_, err = r.srv.conn.ExecContext(ctx, "CREATE TABLE "+r.qualified(r.name)+" LIKE "+r.qualified(r.plan.Name))
	return err
}

// closeIn runs rounds until little is left to copy.
func (r *replacement) closeIn(ctx context.Context) error {
	for round := range maxRounds {
		rows, err := r.round(ctx, r.srv.conn, false)
		if err == nil && round == 0 {
			// Without statistics, Wildfire's first queries of the new table would take it for empty.
			_, err = query(ctx, r.srv.conn, "ANALYZE TABLE "+r.qualified(r.name))
		}
		if err != nil || round > 0 && rows <= smallRound {
			return err
		}
	}
	return nil
}

// round copies what has changed or come since the last. One that fails can be repeated.
func (r *replacement) round(ctx context.Context, conn *sql.Conn, locked bool) (rows int64, err error) {
	table, highest := r.plan.Name, r.through
	err = conn.QueryRowContext(ctx, fmt.Sprintf("SELECT _mid%s WHERE _mid > %d ORDER BY _mid DESC LIMIT 1", r.byMid(table), r.through)).Scan(&highest)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return 0, err
	}
	step := func(work func() error) error { return r.batchStep(ctx, work) }
	if locked {
		// The watch has caught up, and every change has committed. A batch that is cut short may
		// commit unnoticed, so all above through is cleared before it is copied.
		step = func(work func() error) error { return work() }
		r.stale = append(r.stale, r.Watch.TakeChanged()...)
	} else if err := r.settle(ctx, highest); err != nil {
		return 0, err
	}
	if _, err := conn.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s WHERE _mid > %d", r.qualified(r.name), r.through)); err != nil {
		return 0, err
	}
	r.stale = slices.DeleteFunc(r.stale, func(mid int64) bool { return mid > r.through })
	rows = int64(len(r.stale))
	for some := range slices.Chunk(r.stale, maxListedMids) {
		err := step(func() error {
			where := " WHERE _mid IN " + listOf(some)
			_, err := conn.ExecContext(ctx, "DELETE FROM "+r.qualified(r.name)+where+";"+r.insert(where))
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	r.stale = nil
	for through := r.through; through < highest; {
		err := step(func() error {
			last, err := r.nextBatch(ctx, conn, table, through+1, highest)
			if err != nil {
				return err
			}
			added, err := r.timed(ctx, conn, r.insert(fmt.Sprintf(" WHERE _mid > %d AND _mid <= %d", through, last)))
			through, rows = last, rows+added
			return err
		})
		if err != nil {
			return 0, err
		}
		if !locked {
			r.through = through
			r.Advanced(int64(float64(r.plan.Rows) * min(float64(r.copied+rows)/float64(max(r.plan.Kept, 1)), 1)))
		}
	}
	r.copied += rows
	return rows, nil
}

// settle has every later change up to a mid noted, and returns when every earlier one can be read.
// A change is logged, and may be seen by the watch, before it commits.
func (r *replacement) settle(ctx context.Context, through int64) error {
	r.Watch.Track(through)
	if err := r.catchUp(ctx, r.srv.conn, r.plan.Name); err != nil {
		return err
	}
	r.stale = append(r.stale, r.Watch.TakeChanged()...)
	return r.srv.awaitCommits(ctx)
}

func (r *replacement) insert(where string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s%s%s", r.qualified(r.name), r.columns, r.byMid(r.plan.Name), where)
}
