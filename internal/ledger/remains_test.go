package ledger_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	ch "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/conversation"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func confirm(t *testing.T, service ledger.Service, act ledger.Action, r ledger.Request) {
	t.Helper()
	r.Yes = true
	_, err := act(service, t.Context(), r)
	require.NoError(t, err)
}

func TestClickHouseLogsNoStatementWithAnErasedID(t *testing.T) {
	t.Parallel()
	url := testenv.ClickHouse(t)
	// logsAfterErasure tells which logs have a statement that names the user.
	logsAfterErasure := func(options string) (inQueryLog, inTextLog bool) {
		service, user := newService(t, url+options), rand.Text()
		write(t, service.Archive, []*schema.Batch{chat(user, "bob", day, "a")})
		confirm(t, service, ledger.Service.Erase, ledger.Request{User: user})
		sweep(t, service.Archive, true)
		listening := ch.Context(context.Background(), ch.WithSettings(ch.Settings{"send_logs_level": "debug"}), ch.WithLogs(func(line *ch.Log) {
			inTextLog = inTextLog || strings.Contains(line.Text, "user_id = '"+user)
		}))
		require.NoError(t, service.Archive.QueryRow(listening, "SELECT count() FROM timelines WHERE user_id = ?", user).Scan(new(uint64)))
		require.NoError(t, service.Archive.Exec(t.Context(), "SYSTEM FLUSH LOGS query_log"))
		return count(t, service.Archive, "system.query_log WHERE current_database = currentDatabase() AND position(query, '"+user+"') > 0") > 0, inTextLog
	}
	inQueryLog, inTextLog := logsAfterErasure("?log_queries=1")
	require.True(t, inQueryLog)
	require.True(t, inTextLog)
	inQueryLog, inTextLog = logsAfterErasure("")
	require.False(t, inQueryLog)
	require.False(t, inTextLog)
}

func TestUndecodableLettersGoByTheLongestPeriod(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store := service.Archive
	require.NoError(t, store.Exec(t.Context(), `INSERT INTO dead_letters (id, value, stored_at)
		SELECT toString(age), concat('not a record ', toString(age)), now() - toIntervalDay(age) FROM (SELECT arrayJoin([10, 50, 100]) AS age)`))
	oldRow := fmt.Appendf(nil, archive.ImportedLetterHead, wildfiretest.NewMid(time.Now().Add(-100*day), 1, 1), "ann", "bob")
	require.NoError(t, store.AddDeadLetters(t.Context(), []archive.DeadLetter{{ID: "import", Value: oldRow}}))
	left := func() (ids []string) {
		sweep(t, store, true)
		require.NoError(t, store.QueryRow(t.Context(), "SELECT arraySort(groupArray(id)) FROM dead_letters").Scan(&ids))
		return ids
	}
	group := conversation.Name{Group: "id:g"}
	confirm(t, service, ledger.Service.SetRetention, ledger.Request{Period: "90d", Name: group})
	require.Len(t, left(), 4, "other conversations are kept for ever")
	confirm(t, service, ledger.Service.AddHold, ledger.Request{User: "id:cy"})
	confirm(t, service, ledger.Service.SetRetention, ledger.Request{Period: "30d"})
	require.Len(t, left(), 4, "the hold may cover any")
	confirm(t, service, ledger.Service.LiftHold, ledger.Request{User: "cy"})
	require.Equal(t, []string{"10", "50"}, left())
}

func TestAMessageStaysWhileAnyChatShowsIt(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store, annAndBob := service.Archive, conversation.Name{Chat: "id:ann,id:bob"}
	confirm(t, service, ledger.Service.SetRetention, ledger.Request{Period: "7y", Name: annAndBob})
	confirm(t, service, ledger.Service.SetRetention, ledger.Request{Period: "1d", Name: conversation.Name{Chat: "id:ann,id:ann"}})
	confirm(t, service, ledger.Service.SetRetention, ledger.Request{Period: "30d"})
	sent := time.Now().Add(-40 * day)
	multicast := message{wildfiretest.NewMid(sent, 1, 1), "ann", schema.ConversationOf("ann", wildfire.Private, "ann", 0), []string{"ann", "bob", "cy"}, nil}
	reply := message{wildfiretest.NewMid(sent, 1, 2), "robot", schema.ConversationOf("robot", wildfire.Private, "ann|bob", 0), []string{"ann", "robot"}, nil}
	noteToSelf := message{wildfiretest.NewMid(sent, 1, 3), "ann", multicast.home, []string{"ann"}, nil}
	var bodies []*schema.Body
	rows := new(schema.Batch)
	for _, m := range []message{multicast, reply, noteToSelf} {
		bodies = append(bodies, m.body(1, "text"))
		for _, user := range m.readers {
			// As in an old source, only the body tells these rows their chat.
			rows.Deliveries = append(rows.Deliveries, &schema.Delivery{Mid: m.mid, Version: 5, User: user})
		}
	}
	write(t, store, []*schema.Batch{{Bodies: bodies}})
	sweep(t, store, false)
	write(t, store, []*schema.Batch{rows})
	requireSweepTakesWhatIsCounted(t, store)
	require.Equal(t, []string{bodyKey(multicast.mid), rowKey(multicast.mid, "bob"), bodyKey(reply.mid), rowKey(reply.mid, "ann")}, stored(t, store))

	inForce, err := store.Rules(t.Context())
	require.NoError(t, err)
	forAuditors, err := store.WithoutRemoved(t.Context(), inForce, bodies)
	require.NoError(t, err)
	require.Len(t, forAuditors, 2)

	confirm(t, service, ledger.Service.SetRetention, ledger.Request{Period: "35d", Name: annAndBob})
	sweep(t, store, true)
	require.Empty(t, stored(t, store))
}
