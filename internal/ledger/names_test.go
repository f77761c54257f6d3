package ledger_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
)

func TestAnErasureTakesNamesUnlessAHoldKeepsTheirMessages(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store, longAgo := service.Archive, time.Now().Add(-90*day).UnixMilli()
	user := func(id, name string, version uint64, at int64) *schema.Entry {
		return &schema.Entry{Kind: schema.Entry_USER, Id: id, Name: name, Version: version, ChangedAt: at}
	}
	history := []*schema.Batch{chat("ann", "bob", day, "a"), chat("dan", "cy", day, "bb"), {Entries: []*schema.Entry{
		user("ann", "安一", 1, longAgo), user("ann", "安二", 2, longAgo+1), user("bob", "博", 3, longAgo), user("dan", "丹", 4, longAgo),
		{Kind: schema.Entry_MEMBER, Id: "team", Member: "ann", Name: "小安", Version: 5, ChangedAt: longAgo, JoinedAt: longAgo},
		{Kind: schema.Entry_GROUP, Id: "ann", Name: "群", Version: 6, ChangedAt: longAgo},
	}}}
	requireNames := func(want ...string) {
		t.Helper()
		names, err := clickhouse.Collect(t.Context(), store, clickhouse.Value[string], "SELECT DISTINCT name FROM directory WHERE name != ''")
		require.NoError(t, err)
		require.ElementsMatch(t, want, names)
	}
	settle := func() {
		time.Sleep(archive.RulesLife)
		sweep(t, store, true)
	}
	write(t, store, history)

	decide(t, service, ledger.Service.AddHold, ledger.Request{User: "cy"})
	require.EqualValues(t, 3, decide(t, service, ledger.Service.Erase, ledger.Request{User: "ann"}).Removes.Names)
	require.EqualValues(t, 1, decide(t, service, ledger.Service.Erase, ledger.Request{User: "dan"}).Held.Names)
	settle()
	requireNames("博", "丹", "群")
	require.EqualValues(t, 6, count(t, store, "directory FINAL"), "the ids and the membership stay")

	write(t, store, history)
	decide(t, service, ledger.Service.LiftHold, ledger.Request{User: "cy"})
	settle()
	requireNames("博", "群")

	// A replay, and a copy of a row that has changed since, need no pass.
	now := time.Now().UnixMilli()
	write(t, store, append(history, &schema.Batch{Entries: []*schema.Entry{user("ann", "安三", 7, now)}}))
	requireNames("博", "群")

	nextHolder := user("ann", "新人", 8, now+1)
	nextHolder.JoinedAt = now + 1
	write(t, store, []*schema.Batch{{Entries: []*schema.Entry{nextHolder}}})
	write(t, store, append(history, &schema.Batch{Entries: []*schema.Entry{user("ann", "新名", 9, now+2)}}))
	sweep(t, store, true)
	requireNames("博", "群", "新人", "新名")
}
