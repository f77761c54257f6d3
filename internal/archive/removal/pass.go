// Package removal takes what retention and erasure have removed out of ClickHouse's files.
// A count and a pass make the same plan, and go by the same conditions on it.
package removal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/pending"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/seal"
	"wfarchive/schema/rules"
)

// announcedKey holds how many decisions the last announced pass obeyed. It is
// emptied before a rewrite, so the next pass announces for one that died.
const announcedKey = "announced_decisions"

// ErrOvertaken is what Run returns if it stopped for a hold that its Removals lack.
var ErrOvertaken = errors.New("a hold was placed meanwhile")

// Pass says what to take out of the files.
type Pass struct {
	Removals rules.Removals
	// Complete is called if a verdict can rest on an event's absence. It reports
	// whether all the events of the messages stored before the call have arrived.
	Complete func(context.Context) (bool, error)
	// Status, if set, is told what the pass is doing.
	Status func(format string, args ...any)
}

// execution carries out a plan.
type execution struct {
	*archive.Archive
	plan   *plan
	status func(format string, args ...any)
	// valid holds while the plan is stored whole and no hold has been placed since.
	valid string
	// rewritingOn means that ClickHouse may still be rewriting by the plan.
	changed, rewritingOn bool
}

// Run takes what is removed out of ClickHouse's files. It rewrites no table
// that holds nothing of it, and may be cut short and run again at any point.
// It is unfinished if it had to leave verdicts to a later pass.
func Run(ctx context.Context, a *archive.Archive, asked Pass) (finished bool, err error) {
	if asked.Removals.Horizon() == 0 {
		return true, nil
	}
	defer a.Activity.RemovalPasses.Add(1)
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	e := &execution{Archive: a, plan: newPlan(a, asked.Removals, allArrived), status: asked.Status}
	if e.status == nil {
		e.status = func(string, ...any) {}
	}
	if asked.Removals.Particular() {
		arrived := &e.plan.arrived
		err = a.QueryRow(ctx, "SELECT max(version), toUInt32(max(stored_at)) FROM bodies WHERE mid < ?", e.plan.Horizon()).
			Scan(&arrived.version, &arrived.storedAt)
		if err == nil {
			arrived.complete, err = asked.Complete(ctx)
		}
	}
	if err == nil {
		err = e.run(clickhouse.WithSettings(ctx, largeLists))
	}
	if !e.rewritingOn {
		e.plan.drop(ctx)
	}
	if err == nil {
		err = e.announce(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("remove rows: %w", err)
	}
	return e.plan.arrived.complete, nil
}

// run takes each thing out only after all that was learned from it is stored.
func (e *execution) run(ctx context.Context) error {
	e.status("searching the tables for rows to remove")
	if err := e.refuseIfDamaged(ctx); err != nil {
		return err
	}
	// A forged decision or note would make a loss look lawful.
	if err := seal.RequireIntact(ctx, e.Archive, "ledger", "removal_notes", "spared_notes"); err != nil {
		return err
	}
	if err := pending.ResolveAll(ctx, e.Archive); err != nil {
		return err
	}
	if err := e.plan.make(ctx); err != nil {
		return err
	}
	// A server may have restarted while the plan was made.
	if err := e.refuseIfDamaged(ctx); err != nil {
		return err
	}
	if err := e.pinPlan(ctx); err != nil {
		return err
	}
	if err := e.plan.storeNotes(ctx); err != nil {
		return err
	}
	for table, store := range stores {
		if err := e.rewrite(ctx, table, store); err != nil {
			return err
		}
	}
	return e.checkValid(ctx)
}

// refuseIfDamaged halts while rows may be missing from a table that says what must stay.
func (e *execution) refuseIfDamaged(ctx context.Context) error {
	keeping := []string{"ledger", "spared_notes"}
	if len(e.plan.Readers) > 0 || e.plan.ChatSingled {
		// A held person's row or membership keeps another's message, and any row keeps a multicast.
		keeping = append(keeping, "timelines", "unplaced", "directory")
	}
	damage, err := disk.FindDamage(ctx, e.Archive)
	for _, d := range damage {
		if slices.Contains(keeping, d.Table) {
			return fault.DamagedParts.Haltf("restore a backup, or check `wfarchive hold list` and `wfarchive retention list`, repair what is missing and run `wfarchive damage accept --yes`",
				"nothing is removed while a part of %s is set aside as broken, since it may hold what keeps messages", d.Table)
		}
	}
	return err
}

// announce tells the caches, after any rewrite and after any new decision.
func (e *execution) announce(ctx context.Context) error {
	obeyed := strconv.Itoa(e.plan.Count)
	announced, err := e.State(ctx, announcedKey)
	if err != nil || !e.changed && string(announced) == obeyed {
		return err
	}
	if err := e.NoteRemoval(ctx); err != nil {
		return err
	}
	return e.SetState(ctx, announcedKey, []byte(obeyed))
}

// storeNotes is Facts.Notes for all that is stored.
func (p *plan) storeNotes(ctx context.Context) error {
	if err := p.archive.WriteNotes(ctx, p.notes); err != nil {
		return err
	}
	// Each gives a mid, conv_name, erased_at and spared_at.
	var queries []string
	if p.filled[erasedMids] {
		queries = append(queries, fmt.Sprintf(`SELECT DISTINCT number, '', toInt64(%d), toInt64(0) %s
			AND number GLOBAL NOT IN (SELECT mid FROM removal_notes WHERE erased_at != 0 AND %s)`, p.Decided, p.from(erasedMids), p.numbered("mid", erasedMids)))
	}
	if singled := allOf(p.named(ofBodies.conv, cutoffs), p.bodies()); singled != nothing {
		queries = append(queries, fmt.Sprintf("SELECT DISTINCT mid, %s, toInt64(0), toInt64(0) FROM bodies WHERE %s", ofBodies.conv, singled))
	}
	if p.filled[sparedMids] {
		queries = append(queries, "SELECT number, '', toInt64(0), numbers[1] "+p.from(sparedMids)+
			" AND (number, numbers[1]) GLOBAL NOT IN (SELECT mid, spared_at FROM spared_notes)")
	}
	// They pass through this process to get their receipts.
	var page []archive.Note
	for _, query := range queries {
		err := p.archive.Each(ctx, func(row clickhouse.Rows) error {
			var note archive.Note
			if err := row.Scan(&note.Mid, &note.Conv, &note.ErasedAt, &note.SparedAt); err != nil {
				return err
			}
			if page = append(page, note); len(page) < pending.PageRows {
				return nil
			}
			defer func() { page = nil }()
			return p.archive.WriteNotes(ctx, page)
		}, query)
		if err != nil {
			return err
		}
	}
	return p.archive.WriteNotes(ctx, page)
}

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
	if valid, err := clickhouse.One[bool](ctx, e, "SELECT toBool(ifNull("+e.valid+", false))"); err != nil || valid {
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
	span := receipt.Everywhere
	if t := receipt.Sealed(table); t != nil && t.Unit == receipt.Mids {
		span.Last = e.plan.Horizon()
	}
	return e.Receipts.Removing(ctx, table, span, func() error { return e.delete(ctx, table, allOf(e.valid, condition)) }, condition)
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
