package removal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

const rewritePoll = 200 * time.Millisecond

// pinPlan words the condition under which the plan may be carried out. Every
// delete includes it, and ClickHouse asks it anew for each part of a table. So
// a hold stops the parts that are not yet begun, even if this process has died.
func (e *execution) pinPlan(ctx context.Context) error {
	size := "SELECT count() FROM removal_plans WHERE plan = '" + e.plan.id + "'"
	var rows uint64
	if err := e.QueryRow(ctx, size).Scan(&rows); err != nil {
		return err
	}
	e.valid = fmt.Sprintf("(%s) = %d AND (SELECT uniqExact(id) FROM ledger WHERE JSONExtractString(decision, 'kind') = 'HOLD') <= %d", size, rows, e.plan.Placed)
	return e.checkHolds(ctx)
}

func (e *execution) checkHolds(ctx context.Context) error {
	policy, err := e.Policy(ctx)
	if err == nil && policy.Placed > e.plan.Placed {
		return ErrOvertaken
	}
	return err
}

// checkValid keeps deletes that passed over everything from counting as done.
func (e *execution) checkValid(ctx context.Context) error {
	var valid bool
	if err := e.QueryRow(ctx, "SELECT toBool(ifNull("+e.valid+", false))").Scan(&valid); err != nil || valid {
		return err
	}
	return cmp.Or(e.checkHolds(ctx), errors.New("the plan in removal_plans was changed while it was carried out"))
}

// rewrite deletes the removed rows of a store, if it has any. A rewrite that is under
// way comes first: it may be this very one, by the sink or by a command that was cut short.
func (e *execution) rewrite(ctx context.Context, table string, store store) error {
	condition := store.removed(e.plan)
	if condition == nothing {
		return nil
	}
	for found := false; ; {
		waited, err := e.awaitRewrites(ctx, table)
		if err != nil {
			return err
		}
		if found && !waited {
			break
		}
		found, err = clickhouse.Any(ctx, e, table+" WHERE "+condition)
		if err != nil || !found {
			return err
		}
		e.changed = true
		if err := e.SetState(ctx, announcedKey, nil); err != nil {
			return err
		}
	}
	if err := e.checkHolds(ctx); err != nil {
		return err
	}
	if store.before != nil {
		if err := store.before(e.plan, ctx); err != nil {
			return err
		}
	}
	return e.delete(ctx, table, allOf(e.valid, condition))
}

// delete gives up the part that is being rewritten as soon as it learns of a new hold.
func (e *execution) delete(ctx context.Context, table, condition string) error {
	e.rewritingOn = true
	done := make(chan error, 1)
	go func() { done <- e.Mutate(ctx, table, "DELETE WHERE "+condition) }()
	for tick := time.Tick(rewritePoll); ; {
		select {
		case err := <-done:
			if overtaken := e.checkHolds(ctx); errors.Is(overtaken, ErrOvertaken) {
				e.rewritingOn = false
				return overtaken
			}
			e.rewritingOn = err != nil
			return err
		case <-tick:
			_, _ = e.rewriting(ctx, table)
			if errors.Is(e.checkHolds(ctx), ErrOvertaken) {
				_, _ = stopRewrites(ctx, e.Archive, e.plan.id)
			}
		}
	}
}

// Stop cancels the rewrites of every pass, and reports whether any was
// under way. The parts that they have not finished stay as they were.
func Stop(ctx context.Context, a *archive.Archive) (stopped bool, err error) {
	return stopRewrites(ctx, a, "removal_plans")
}

func stopRewrites(ctx context.Context, a *archive.Archive, naming string) (stopped bool, err error) {
	const underWay = " WHERE database = currentDatabase() AND NOT is_done AND position(command, ?) > 0"
	err = a.EachShard(ctx, func(conn *clickhouse.Client) error {
		if found, err := clickhouse.Any(ctx, conn, "system.mutations"+underWay, naming); err != nil || !found {
			return err
		}
		stopped = true
		return conn.Exec(ctx, "KILL MUTATION"+underWay, naming)
	})
	return stopped, err
}

func (e *execution) awaitRewrites(ctx context.Context, table string) (waited bool, err error) {
	for ; ; waited = true {
		if busy, err := e.rewriting(ctx, table); err != nil || !busy {
			return waited, err
		}
		time.Sleep(rewritePoll)
	}
}

// rewriting reports, and shows, whether any shard is rewriting a table.
// A rewrite that fails is not waited for, so that the next statement reports why.
func (e *execution) rewriting(ctx context.Context, table string) (busy bool, err error) {
	var parts int64
	err = e.EachShard(ctx, func(conn *clickhouse.Client) error {
		var working bool
		var left int64
		err := conn.QueryRow(ctx, `SELECT toBool(count() > 0 AND max(latest_fail_reason) = ''), max(parts_to_do) FROM system.mutations
			WHERE database = currentDatabase() AND table = ? AND NOT is_done`, e.Local(table)).Scan(&working, &left)
		busy = busy || working
		parts += left
		return err
	})
	if busy {
		e.status("removing rows from %s, %d parts left to rewrite", table, parts)
	}
	return busy, err
}
