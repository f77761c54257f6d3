package importer

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/originaltest"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/kafka"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

type fixture struct {
	Import
	old *originaltest.Database
	t   *testing.T
}

func newFixture(t *testing.T, firstSchema bool) *fixture {
	t.Parallel()
	f := &fixture{old: originaltest.New(t, firstSchema), t: t}
	var err error
	f.From, err = clickhouse.Connect(f.old.URL)
	require.NoError(t, err)
	f.Into, err = migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = f.From.Close(), f.Into.Close() })
	f.Ledger = ledger.Service{Archive: f.Into}
	f.Progress = func(_, _ uint64) {}
	return f
}

func (f *fixture) run() Summary {
	f.t.Helper()
	summary, err := f.Run(f.t.Context())
	require.NoError(f.t, err)
	return summary
}

// lines gives each row of a query as its values joined by spaces, in sorted order.
func lines(t *testing.T, a clickhouse.Reader, columns, from string) (found []string) {
	t.Helper()
	query := "SELECT arraySort(groupArray(concatWithSeparator(' ', '', " + columns + "))) FROM " + from
	require.NoError(t, a.QueryRow(t.Context(), query).Scan(&found))
	for i := range found {
		found[i] = found[i][1:]
	}
	return found
}

func payload(contentType int32, text string) []byte {
	data, _ := (&wildfire.MessageContent{Type: contentType, SearchableContent: text}).MarshalVT()
	return data
}

func TestEveryFormOfTargetInTheFirstSchema(t *testing.T) {
	f := newFixture(t, true)
	masked := payload(1, "masked")
	for i := range masked {
		masked[i] ^= wildfire.XORMask
	}
	for mid, target := range map[int64]string{1: "alice|bob", 2: "bob", 3: "alice|alice", 4: "", 5: ""} {
		f.old.Insert(
			originaltest.Row{Mid: mid, User: "alice", Sender: "alice", Target: target, Data: masked},
			originaltest.Row{Mid: mid, User: "bob", Sender: "alice", Target: target, Data: masked})
	}
	fromSource := &schema.Body{Mid: 4, Version: 9, ConvType: wildfire.Group, ConvTarget: "team", Sender: "alice", ContentType: 1, Data: payload(1, "masked")}
	require.NoError(t, f.Into.Write(t.Context(), &schema.Batch{Bodies: []*schema.Body{fromSource}}))

	require.Equal(t, Summary{Rows: 10, NewBodies: 5, Unplaced: 2}, f.run())
	require.Equal(t, []string{
		"1 alice 0 bob", "1 bob 0 alice", "2 alice 0 bob", "2 bob 0 alice", "3 alice 0 alice", "3 bob 0 alice", "4 alice 1 team", "4 bob 1 team",
	}, lines(t, f.Into, "mid, user_id, conv_type, conv_target", "timelines FINAL"))
	require.Equal(t, []string{"1 alice|bob", "2 alice|bob", "3 alice|alice", "4 team", "5 "}, lines(t, f.Into, "mid, conv_target", "bodies FINAL"))
	require.Equal(t, []string{"1 " + string(payload(1, "masked"))}, lines(t, f.Into, "content_type, data", "(SELECT DISTINCT content_type, data FROM bodies)"))
}

func TestNewerDataAndDeletesStand(t *testing.T) {
	f := newFixture(t, false)
	const edited, deleted, recalled = 1, 2, 3
	for mid := range int64(3) {
		f.old.Insert(originaltest.Row{Mid: mid + 1, User: "bob", Sender: "alice", Type: 1, Target: "team", ContentType: 1, Data: payload(1, "old")})
	}
	f.old.Insert(originaltest.Row{Mid: recalled, User: "carol", Sender: "alice", Type: 1, Target: "team", ContentType: 1, Data: payload(80, "")})
	require.NoError(t, f.Into.Write(t.Context(), &schema.Batch{
		Bodies:     []*schema.Body{{Mid: edited, Version: 1, ConvType: 1, ConvTarget: "team", Sender: "alice", ContentType: 1, Data: payload(1, "new")}},
		Deliveries: []*schema.Delivery{{Mid: deleted, Version: 1, DeletedAt: 7, User: "bob", ConvType: 1, ConvTarget: "team", ShownTarget: "team"}},
	}))
	f.run()
	require.Equal(t, []string{"1 0", "2 7", "3 0"}, lines(t, f.Into, "mid, deleted_at", "timelines FINAL WHERE user_id = 'bob'"))
	line := func(mid int, user string, contentType int32, text string) string {
		return fmt.Sprint(mid, " ", user, " ", contentType, " ", base64.StdEncoding.EncodeToString(payload(contentType, text)))
	}
	require.Equal(t, []string{line(edited, "bob", 1, "new"), line(deleted, "bob", 1, "old"), line(recalled, "bob", 80, ""), line(recalled, "carol", 80, "")},
		lines(t, f.Into, "mid, user_id, content_type, content_data", "message_archive FINAL"))
}

func TestBadRowsAreKeptOnce(t *testing.T) {
	f := newFixture(t, false)
	f.old.Insert(
		originaltest.Row{Mid: 1, User: "bob", Target: "alice|bob", Raw: "not\xffBase64"},
		originaltest.Row{Mid: -1, User: "bob", Target: "alice|bob"},
		originaltest.Row{Mid: 2, Target: "alice|bob"},
		originaltest.Row{Mid: 3, Super: true},
		originaltest.Row{Mid: 4, User: "bob", Target: "alice|bob", Data: []byte("no protobuf")})
	require.Equal(t, Summary{Rows: 4, GroupRows: 1, NewBodies: 4, DeadLetters: 1, Unplaced: 1}, f.run())
	require.Equal(t, Summary{Rows: 4, GroupRows: 1, DeadLetters: 1, Unplaced: 1}, f.run())
	require.Contains(t, lines(t, f.Into, "value", "dead_letters FINAL")[0], `content_data="not\xffBase64"`)
}

func TestABodyThatASweepMayDeleteIsWrittenAgain(t *testing.T) {
	f := newFixture(t, false)
	f.old.Insert(originaltest.Row{Mid: wildfiretest.NewMid(time.Now().Add(-time.Hour), 1, 1), User: "bob", Sender: "alice", Target: "alice|bob", Data: payload(1, "held")})
	require.Equal(t, 1, f.run().NewBodies)
	now := time.Now().UnixMilli()
	require.NoError(t, f.Into.Record(t.Context(),
		&schema.Decision{Id: "hold", Kind: schema.Decision_HOLD, At: now - 1, User: "bob"},
		&schema.Decision{Id: "erase", Kind: schema.Decision_ERASE, At: now, Until: now, User: "alice"}))
	require.Equal(t, 1, f.run().NewBodies)
}

func TestOnlyTheOriginalsDatabaseIsRead(t *testing.T) {
	f := newFixture(t, false)
	require.ErrorContains(t, f.From.Exec(readOnly(t.Context()), "TRUNCATE TABLE message_archive"), "readonly")
	f.From = f.Into.Client
	_, err := f.Run(t.Context())
	require.ErrorContains(t, err, "has no table message_archive")
}

// However often it is interrupted, an import ends with views that equal the original's tables.
func TestInterruptedImportsEqualTheOriginal(t *testing.T) {
	f := newFixture(t, false)
	random := rand.New(rand.NewPCG(1, 2))
	// The first two share a shard.
	users := []string{"Aa", "BB", "o'hara?", "张三", "😀"}
	const messages = 150
	var rows []originaltest.Row
	for i := range messages {
		text, from, to := fmt.Sprint("text ", i), users[random.IntN(len(users))], users[random.IntN(len(users))]
		row := originaltest.Row{
			Mid: wildfiretest.NewMid(time.Now().Add(-time.Duration(i)*1001*time.Second), 1, i), Sender: from, Line: random.Uint32N(2),
			ContentType: 1, Data: payload(1, text), Key: &text, Type: wildfire.Group, Target: "群",
		}
		readers := users
		switch random.IntN(3) {
		case 0:
			row.Type, row.Target, readers = wildfire.Private, wildfire.PairTarget(from, to), []string{from, to}
		case 1:
			row.Super, readers = true, []string{""}
		}
		for _, row.User = range readers {
			rows = append(rows, row)
		}
	}
	f.old.Insert(rows...)
	f.old.Insert(rows[:40]...)

	f.loadBytes = 20 << 10
	var runs, bodies int
	for finished := false; !finished; runs++ {
		ctx, interrupt := context.WithCancel(t.Context())
		loads := 0
		f.Progress = func(done, total uint64) {
			require.LessOrEqual(t, done, total)
			if loads++; loads == 3 {
				interrupt()
			}
		}
		summary, err := f.Run(ctx)
		require.True(t, err == nil || ctx.Err() != nil, "%v", err)
		require.Equal(t, runs > 0, summary.Resumed)
		require.Less(t, runs, 20, "resuming makes no headway")
		finished, bodies = err == nil, bodies+summary.NewBodies
		interrupt()
	}
	require.Greater(t, runs, 2)
	require.Equal(t, messages, bodies)
	require.Empty(t, lines(t, f.Into, "mid", "group_message_archive"))

	f.ShareSuperGroups, f.loadBytes, f.Progress = true, 0, func(_, _ uint64) {}
	require.Zero(t, f.run().NewBodies)
	for table, own := range map[string]string{"message_archive": "user_id, user_hash, conv_type, conv_target", "group_message_archive": "gid, group_hash"} {
		columns := own + ", mid, sender_id, conv_line, content_type, content_data, searchable_key, message_dt"
		for _, from := range []string{table + " FINAL", table + " FINAL WHERE message_dt > now() - INTERVAL 1 DAY"} {
			want := lines(t, f.From, columns, from)
			require.NotEmpty(t, want)
			require.Equal(t, want, lines(t, f.Into, columns, from))
		}
		described := "system.columns WHERE database = currentDatabase() AND table = '" + table + "'"
		require.Equal(t, lines(t, f.From, "name, type", described), lines(t, f.Into, "name, type", described))
	}
}

func TestAnArchiveThatLacksAnImportSaysSo(t *testing.T) {
	f := newFixture(t, false)
	f.old.Insert(originaltest.Row{Mid: 1, User: "alice", Sender: "alice", Target: "alice|bob", Data: payload(1, "old")})
	troubles := func(of ledger.Service) []fault.Trouble {
		found, err := ledger.ImportTroubles(t.Context(), of.Archive)
		require.NoError(t, err)
		return found
	}
	topic, err := kafka.Connect(testenv.Kafka(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = topic.Close() })
	require.NoError(t, topic.Prepare(t.Context()))
	f.Ledger.Stream = &ledger.Stream{Open: func(context.Context) (stream.Reader, error) { return topic, nil }}
	rebuild := func() ledger.Service {
		store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
		require.NoError(t, err)
		t.Cleanup(func() { _ = store.Close() })
		rebuilt := ledger.Service{Archive: store, Stream: f.Ledger.Stream}
		require.NoError(t, rebuilt.Sync(t.Context()))
		require.Len(t, troubles(rebuilt), 1)
		return rebuilt
	}
	f.run()
	require.Empty(t, troubles(f.Ledger))

	f.Ledger = rebuild()
	f.Into = f.Ledger.Archive
	f.run()
	require.Empty(t, troubles(f.Ledger))
	require.Len(t, lines(t, f.Into, "id", "ledger FINAL"), 1, "the same import again is no new entry")

	without := rebuild()
	_, err = without.Revoke(t.Context(), ledger.Request{ID: troubles(without)[0].Values["id"]})
	require.NoError(t, err)
	require.Empty(t, troubles(without))
}
