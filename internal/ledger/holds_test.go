package ledger_test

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
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/sink"
)

func decide(t testing.TB, service ledger.Service, act ledger.Action, r ledger.Request) *ledger.Outcome {
	t.Helper()
	r.Yes = true
	outcome, err := act(service, t.Context(), r)
	require.NoError(t, err)
	return outcome
}

func TestALateHoldKeepsWhatIsStillThereForAuditorsAlone(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store, late := service.Archive, chat("ann", "bob", 40*day, "late")
	write(t, store, []*schema.Batch{late, chat("ann", "cy", 40*day, "unheld")})
	decide(t, service, ledger.Service.SetRetention, ledger.Request{Period: "30d"})
	hold := decide(t, service, ledger.Service.AddHold, ledger.Request{User: "bob"})
	require.Contains(t, hold.Notes[0], "only auditors")
	sweep(t, store, true)
	mid := late.Bodies[0].Mid
	require.Equal(t, []string{bodyKey(mid), rowKey(mid, "bob")}, stored(t, store))

	inForce, err := store.Rules(t.Context())
	require.NoError(t, err)
	audited, err := store.WithoutRemoved(t.Context(), inForce, late.Bodies)
	require.NoError(t, err)
	require.Len(t, audited, 1)
	require.True(t, removalsOf(t, store).RowLapsed(late.Deliveries[1], rules.MessageFacts{}), "bob sees it again")

	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 1}, decide(t, service, ledger.Service.LiftHold, ledger.Request{User: "bob"}).Removes)
	sweep(t, store, true)
	require.Empty(t, stored(t, store))
}

func TestALongerPeriodSparesWhatAHoldKeptEvenOnceItsTimelineIsErased(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store, events := service.Archive, []*schema.Batch{chat("ann", "bob", 40*day, "spared"), chat("ann", "cy", 40*day, "due")}
	write(t, store, events)
	decide(t, service, ledger.Service.AddHold, ledger.Request{User: "bob"})
	decide(t, service, ledger.Service.SetRetention, ledger.Request{Period: "30d"})
	decide(t, service, ledger.Service.SetRetention, ledger.Request{Period: "7y"})
	require.Zero(t, decide(t, service, ledger.Service.LiftHold, ledger.Request{User: "bob"}).Removes)
	require.Equal(t, removal.Tally{TimelineRows: 1}, decide(t, service, ledger.Service.Erase, ledger.Request{User: "bob"}).Removes)
	sweep(t, store, true)
	write(t, store, events)
	sweep(t, store, true)
	require.Equal(t, []string{bodyKey(events[0].Bodies[0].Mid)}, stored(t, store))
}

// stalledErasure has erased ann, and keeps the rewrite of the bodies from starting.
func stalledErasure(t *testing.T) (service ledger.Service, held int64, resume func()) {
	service = newService(t, testenv.ClickHouse(t))
	toBob := chat("ann", "bob", day, "a")
	write(t, service.Archive, []*schema.Batch{toBob, chat("ann", "cy", day, "bb")})
	decide(t, service, ledger.Service.Erase, ledger.Request{User: "ann"})
	require.NoError(t, service.Archive.Exec(t.Context(), "SYSTEM STOP MERGES bodies"))
	return service, toBob.Bodies[0].Mid, func() { require.NoError(t, service.Archive.Exec(t.Context(), "SYSTEM START MERGES bodies")) }
}

// onRewrite is a status function that acts once a rewrite of a table is under way.
func onRewrite(table string, act func()) func(string, ...any) {
	once := sync.OnceFunc(act)
	return func(format string, args ...any) {
		if strings.Contains(fmt.Sprintf(format, args...), "from "+table+",") {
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
		service, held, resume := stalledErasure(t)
		var placed bool
		place := onRewrite("bodies", func() {
			require.NoError(t, service.Decide(t.Context(), holdBob()))
			placed = true
		})
		result, err := sink.FinishRemoval(t.Context(), service.Archive, func(e progress.Event) {
			// Only a pass that has given up its rewrite searches again.
			if placed && strings.HasPrefix(e.Text, "searching") {
				resume()
			}
			place("%s", e.Text)
		})
		require.NoError(t, err)
		require.True(t, result.Overtaken)
		requireKept(t, service.Archive, held)
	})
	t.Run("the hold stops the rewrite of a pass that died", func(t *testing.T) {
		t.Parallel()
		service, held, resume := stalledErasure(t)
		cutShort(t, service.Archive, "bodies")
		require.Contains(t, decide(t, service, ledger.Service.AddHold, ledger.Request{User: "bob"}).Notes[0], "was stopped")
		require.Zero(t, count(t, service.Archive, "system.mutations WHERE database = currentDatabase() AND NOT is_done"))
		resume()
		requireKept(t, service.Archive, held)
	})
	t.Run("a rewrite that nobody stops takes nothing more", func(t *testing.T) {
		t.Parallel()
		service, held, resume := stalledErasure(t)
		cutShort(t, service.Archive, "bodies")
		require.NoError(t, service.Decide(t.Context(), holdBob()))
		resume()
		requireKept(t, service.Archive, held)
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
	service := newService(t, testenv.ClickHouse(t))
	store := service.Archive
	write(t, store, []*schema.Batch{chat("ann", "person7", day, "a"), chat("ann", "bob", day, "bb"), chat("bob", "cy", 200*day, "ccc")})
	for _, kind := range []schema.Decision_Kind{schema.Decision_HOLD, schema.Decision_ERASE, schema.Decision_RETAIN} {
		require.NoError(t, store.Record(t.Context(), crowd(kind, 10_000, time.Hour)...))
	}
	erased := decide(t, service, ledger.Service.Erase, ledger.Request{User: "ann"})
	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 3}, erased.Removes)
	require.Equal(t, erased.Held, decide(t, service, ledger.Service.LiftHold, ledger.Request{User: "person7"}).Removes)
	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 2}, decide(t, service, ledger.Service.SetRetention, ledger.Request{Period: "100d"}).Removes)
	sweep(t, store, true)
	require.Empty(t, stored(t, store))
	require.Zero(t, count(t, store, "system.mutations WHERE database = currentDatabase() AND length(command) > 10000"), "a statement grew with the ledger")
}
