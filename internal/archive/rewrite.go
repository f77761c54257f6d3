package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/clickhouse"
)

const rewritePoll = 200 * time.Millisecond

// pinPlan words the condition under which the plan may be carried out. Every
// delete includes it, and ClickHouse asks it anew for each part of a table. So
// a hold stops the parts that are not yet begun, even if this process has died.
func (s *pass) pinPlan(ctx context.Context) error {
	size := "SELECT count() FROM removal_plans WHERE plan = '" + s.plan.id + "'"
	var rows uint64
	if err := s.QueryRow(ctx, size).Scan(&rows); err != nil {
		return err
	}
	s.valid = fmt.Sprintf("(%s) = %d AND (SELECT uniqExact(id) FROM ledger WHERE JSONExtractString(decision, 'kind') = 'HOLD') <= %d", size, rows, s.plan.Placed)
	return s.checkHolds(ctx)
}

func (s *pass) checkHolds(ctx context.Context) error {
	policy, err := s.Policy(ctx)
	if err == nil && policy.Placed > s.plan.Placed {
		return ErrOvertaken
	}
	return err
}

// checkValid keeps deletes that passed over everything from counting as done.
func (s *pass) checkValid(ctx context.Context) error {
	var valid bool
	if err := s.QueryRow(ctx, "SELECT toBool(ifNull("+s.valid+", false))").Scan(&valid); err != nil || valid {
		return err
	}
	return cmp.Or(s.checkHolds(ctx), errors.New("the plan in removal_plans was changed while it was carried out"))
}

// rewrite deletes the removed rows of a store, if it has any. A rewrite that is under
// way comes first: it may be this very one, by the sink or by a command that was cut short.
func (s *pass) rewrite(ctx context.Context, store store) error {
	condition := store.removed(s.plan)
	if condition == nothing {
		return nil
	}
	for found := false; ; {
		waited, err := s.awaitRewrites(ctx, store.table)
		if err != nil {
			return err
		}
		if found && !waited {
			break
		}
		err = s.QueryRow(ctx, "SELECT toBool(count()) FROM (SELECT 1 FROM "+store.table+" WHERE "+condition+" LIMIT 1)").Scan(&found)
		if err != nil || !found {
			return err
		}
		s.changed = true
		if err := s.SetState(ctx, announcedKey, nil); err != nil {
			return err
		}
	}
	if err := s.checkHolds(ctx); err != nil {
		return err
	}
	if store.before != nil {
		if err := store.before(s.plan, ctx); err != nil {
			return err
		}
	}
	return s.delete(ctx, store.table, allOf(s.valid, condition))
}

// delete gives up the part that is being rewritten as soon as it learns of a new hold.
func (s *pass) delete(ctx context.Context, table, condition string) error {
	s.unsettled = true
	done := make(chan error, 1)
	go func() { done <- s.Mutate(ctx, table, "DELETE WHERE "+condition) }()
	for tick := time.Tick(rewritePoll); ; {
		select {
		case err := <-done:
			if overtaken := s.checkHolds(ctx); errors.Is(overtaken, ErrOvertaken) {
				s.unsettled = false
				return overtaken
			}
			s.unsettled = err != nil
			return err
		case <-tick:
			_, _ = s.rewriting(ctx, table)
			if errors.Is(s.checkHolds(ctx), ErrOvertaken) {
				_, _ = s.stopRewrites(ctx, s.plan.id)
			}
		}
	}
}

// StopRemoval cancels the rewrites of every pass, and reports whether any was
// under way. The parts that they have not finished stay as they were.
func (a *Archive) StopRemoval(ctx context.Context) (stopped bool, err error) {
	return a.stopRewrites(ctx, "removal_plans")
}

func (a *Archive) stopRewrites(ctx context.Context, naming string) (stopped bool, err error) {
	const underWay = " WHERE database = currentDatabase() AND NOT is_done AND position(command, ?) > 0"
	err = a.EachShard(ctx, func(conn *clickhouse.Client) error {
		var count uint64
		if err := conn.QueryRow(ctx, "SELECT count() FROM system.mutations"+underWay, naming).Scan(&count); err != nil || count == 0 {
			return err
		}
		stopped = true
		return conn.Exec(ctx, "KILL MUTATION"+underWay, naming)
	})
	return stopped, err
}

func (s *pass) awaitRewrites(ctx context.Context, table string) (waited bool, err error) {
	for ; ; waited = true {
		if busy, err := s.rewriting(ctx, table); err != nil || !busy {
			return waited, err
		}
		time.Sleep(rewritePoll)
	}
}

// rewriting reports, and shows, whether any shard is rewriting a table.
// A rewrite that fails is not waited for, so that the next statement reports why.
func (s *pass) rewriting(ctx context.Context, table string) (busy bool, err error) {
	var parts int64
	err = s.EachShard(ctx, func(conn *clickhouse.Client) error {
		var working bool
		var left int64
		err := conn.QueryRow(ctx, `SELECT toBool(count() > 0 AND max(latest_fail_reason) = ''), max(parts_to_do) FROM system.mutations
			WHERE database = currentDatabase() AND table = ? AND NOT is_done`, s.Local(table)).Scan(&working, &left)
		busy, parts = busy || working, parts+left
		return err
	})
	if busy {
		s.status("removing rows from %s, %d parts left to rewrite", table, parts)
	}
	return busy, err
}
