package lifecycle_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/lifecycle"
	"wfarchive/schema"
)

func decide(t testing.TB, desk lifecycle.Desk, act lifecycle.Action, r lifecycle.Request) *lifecycle.Outcome {
	t.Helper()
	r.Yes = true
	outcome, err := act(desk, t.Context(), r)
	require.NoError(t, err)
	return outcome
}

func TestALateHoldKeepsWhatIsStillThereForAuditorsAlone(t *testing.T) {
	t.Parallel()
	desk := newDesk(t, testenv.ClickHouse(t))
	store, late := desk.Archive, chat("ann", "bob", 40*day, "late")
	write(t, store, []*schema.Batch{late, chat("ann", "cy", 40*day, "unheld")})
	decide(t, desk, lifecycle.Desk.SetRetention, lifecycle.Request{Period: "30d"})
	hold := decide(t, desk, lifecycle.Desk.AddHold, lifecycle.Request{User: "bob"})
	require.Contains(t, hold.Notes[0], "only auditors")
	sweep(t, store, true)
	mid := late.Bodies[0].Mid
	require.Equal(t, []string{bodyKey(mid), rowKey(mid, "bob")}, stored(t, store))

	ledger, err := store.Ledger(t.Context())
	require.NoError(t, err)
	audited, err := store.WithoutRemoved(t.Context(), ledger, late.Bodies)
	require.NoError(t, err)
	require.Len(t, audited, 1)
	require.True(t, removalsOf(t, store).RowLapsed(late.Deliveries[1], schema.Trace{}), "bob sees it again")

	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 1}, decide(t, desk, lifecycle.Desk.LiftHold, lifecycle.Request{User: "bob"}).Removes)
	sweep(t, store, true)
	require.Empty(t, stored(t, store))
}

func TestALongerPeriodSparesWhatAHoldKeptEvenOnceItsTimelineIsErased(t *testing.T) {
	t.Parallel()
	desk := newDesk(t, testenv.ClickHouse(t))
	store, events := desk.Archive, []*schema.Batch{chat("ann", "bob", 40*day, "spared"), chat("ann", "cy", 40*day, "due")}
	write(t, store, events)
	decide(t, desk, lifecycle.Desk.AddHold, lifecycle.Request{User: "bob"})
	decide(t, desk, lifecycle.Desk.SetRetention, lifecycle.Request{Period: "30d"})
	decide(t, desk, lifecycle.Desk.SetRetention, lifecycle.Request{Period: "7y"})
	require.Zero(t, decide(t, desk, lifecycle.Desk.LiftHold, lifecycle.Request{User: "bob"}).Removes)
	require.Equal(t, removal.Tally{TimelineRows: 1}, decide(t, desk, lifecycle.Desk.Erase, lifecycle.Request{User: "bob"}).Removes)
	sweep(t, store, true)
	write(t, store, events)
	sweep(t, store, true)
	require.Equal(t, []string{bodyKey(events[0].Bodies[0].Mid)}, stored(t, store))
}

// stalledErasure has erased ann, and keeps the rewrite of the bodies from starting.
func stalledErasure(t *testing.T) (desk lifecycle.Desk, held int64, resume func()) {
	desk = newDesk(t, testenv.ClickHouse(t))
	toBob := chat("ann", "bob", day, "a")
	write(t, desk.Archive, []*schema.Batch{toBob, chat("ann", "cy", day, "bb")})
	decide(t, desk, lifecycle.Desk.Erase, lifecycle.Request{User: "ann"})
	require.NoError(t, desk.Archive.Exec(t.Context(), "SYSTEM STOP MERGES bodies"))
	return desk, toBob.Bodies[0].Mid, func() { require.NoError(t, desk.Archive.Exec(t.Context(), "SYSTEM START MERGES bodies")) }
}

// onRewrite is a status function that acts once a rewrite of a table is under way.
func onRewrite(table string, act func()) func(string, ...any) {
	once := sync.OnceFunc(act)
	return func(_ string, args ...any) {
		if len(args) > 0 && args[0] == table {
			once()
		}
	}
}

func cutShort(t *testing.T, store *archive.Archive, table string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := removal.Run(ctx, store, removal.Pass{Removals: removalsOf(t, store), Status: onRewrite(table, cancel)})
	require.Error(t, err)
}

func TestAHoldOvertakesARemovalThatIsUnderWay(t *testing.T) {
	t.Parallel()
	holdBob := func() *schema.Decision {
		return &schema.Decision{Kind: schema.Decision_HOLD, At: time.Now().UnixMilli(), User: "bob"}
	}
	requireKept := func(t *testing.T, store *archive.Archive, mid int64) {
		sweep(t, store, true)
		require.Equal(t, []string{bodyKey(mid), rowKey(mid, "bob")}, stored(t, store))
	}
	t.Run("the command says so and starts again", func(t *testing.T) {
		t.Parallel()
		desk, held, resume := stalledErasure(t)
		var placed bool
		place := onRewrite("bodies", func() {
			require.NoError(t, desk.Decide(t.Context(), holdBob()))
			placed = true
		})
		result, err := lifecycle.Finish(t.Context(), desk.Archive, func(format string, args ...any) {
			// Only a pass that has given up its rewrite searches again.
			if placed && strings.HasPrefix(format, "searching") {
				resume()
			}
			place(format, args...)
		})
		require.NoError(t, err)
		require.True(t, result.Overtaken)
		requireKept(t, desk.Archive, held)
	})
	t.Run("the hold stops the rewrite of a pass that died", func(t *testing.T) {
		t.Parallel()
		desk, held, resume := stalledErasure(t)
		cutShort(t, desk.Archive, "bodies")
		require.Contains(t, decide(t, desk, lifecycle.Desk.AddHold, lifecycle.Request{User: "bob"}).Notes[0], "was stopped")
		require.Zero(t, count(t, desk.Archive, "system.mutations WHERE database = currentDatabase() AND NOT is_done"))
		resume()
		requireKept(t, desk.Archive, held)
	})
	t.Run("a rewrite that nobody stops takes nothing more", func(t *testing.T) {
		t.Parallel()
		desk, held, resume := stalledErasure(t)
		cutShort(t, desk.Archive, "bodies")
		require.NoError(t, desk.Decide(t.Context(), holdBob()))
		resume()
		requireKept(t, desk.Archive, held)
	})
}

// crowd makes decisions of one kind on people or groups with numbers from 1 up.
func crowd(kind schema.Decision_Kind, size int, since time.Duration) (decisions []*schema.Decision) {
	for n := range size {
		d := &schema.Decision{Id: fmt.Sprint(kind, n), Kind: kind, At: time.Now().Add(-since).UnixMilli() + int64(n), Actor: "olga", Reason: "case 14"}
		switch kind {
		case schema.Decision_RETAIN:
			d.Conversation, d.Period = fmt.Sprint("1:group", n+1), int64(400+n)*day.Milliseconds()
		case schema.Decision_ERASE:
			d.User, d.Until = fmt.Sprint("left", n+1), d.At
		case schema.Decision_LIFT:
			d.Lifts = fmt.Sprint(schema.Decision_HOLD, n)
		default:
			d.User = fmt.Sprint("person", n+1)
		}
		decisions = append(decisions, d)
	}
	return decisions
}

func TestCommandsWorkUnderTenThousandHoldsErasuresAndPeriods(t *testing.T) {
	t.Parallel()
	desk := newDesk(t, testenv.ClickHouse(t))
	store := desk.Archive
	write(t, store, []*schema.Batch{chat("ann", "person7", day, "a"), chat("ann", "bob", day, "bb"), chat("bob", "cy", 200*day, "ccc")})
	for _, kind := range []schema.Decision_Kind{schema.Decision_HOLD, schema.Decision_ERASE, schema.Decision_RETAIN} {
		require.NoError(t, store.Record(t.Context(), crowd(kind, 10_000, time.Hour)...))
	}
	erased := decide(t, desk, lifecycle.Desk.Erase, lifecycle.Request{User: "ann"})
	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 3}, erased.Removes)
	require.Equal(t, erased.Held, decide(t, desk, lifecycle.Desk.LiftHold, lifecycle.Request{User: "person7"}).Removes)
	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 2}, decide(t, desk, lifecycle.Desk.SetRetention, lifecycle.Request{Period: "100d"}).Removes)
	sweep(t, store, true)
	require.Empty(t, stored(t, store))
	require.Zero(t, count(t, store, "system.mutations WHERE database = currentDatabase() AND length(command) > 10000"), "a statement grew with the ledger")
}
