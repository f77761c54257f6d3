package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
	"wfarchive/schema/wildfire"
)

// tablesWith names the tables in which any column of any row holds a text.
func (s *site) tablesWith(text string) (tables []string) {
	s.t.Helper()
	archive, ctx := s.clickhouse(), s.t.Context()
	var all []string
	require.NoError(s.t, archive.QueryRow(ctx,
		"SELECT arraySort(groupArray(name)) FROM system.tables WHERE database = currentDatabase() AND engine != 'View'").Scan(&all))
	for _, table := range all {
		var rows uint64
		require.NoError(s.t, archive.QueryRow(ctx, "SELECT count() FROM "+table+" WHERE position(toString(tuple(*)), ?) > 0", text).Scan(&rows))
		if rows > 0 {
			tables = append(tables, table)
		}
	}
	return tables
}

func (s *site) awaitNoTableWith(text string) {
	s.t.Helper()
	s.eventually(func() error {
		if tables := s.tablesWith(text); len(tables) > 0 {
			return fmt.Errorf("%q is in %v", text, tables)
		}
		return nil
	})
}

func (s *site) redisHolds(text string) bool {
	s.t.Helper()
	options, err := redis.ParseURL(s.Settings["REDIS_URL"])
	require.NoError(s.t, err)
	client, ctx := redis.NewClient(options), s.t.Context()
	defer client.Close()
	var id string
	require.NoError(s.t, s.clickhouse().QueryRow(ctx,
		"SELECT toString(uuid) FROM system.tables WHERE database = currentDatabase() AND name = 'archive_progress'").Scan(&id))
	keys, err := client.Keys(ctx, "wfarchive:"+id+":*").Result()
	require.NoError(s.t, err)
	return slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(client.Get(ctx, key).Val(), text) })
}

// awaitHistory waits until a user's whole history is these texts, oldest first.
func (s *site) awaitHistory(node rig.Node, user string, want ...string) {
	s.t.Helper()
	s.eventually(func() error {
		messages, err := node.FetchAll(s.t.Context(), s.im.AuthCode(user), rig.Request{Limit: 100})
		var got []string
		for _, message := range slices.Backward(messages) {
			got = append(got, message.Payload.SearchableContent)
		}
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%s has %q, not %q", user, got, want)
		}
		return err
	})
}

// awaitAudited waits until an auditor finds this many messages with a word.
func (s *site) awaitAudited(node rig.Node, word string, want int) {
	s.t.Helper()
	s.eventually(func() error {
		status, page := postJSON[struct{ Messages []any }](s, node, "/api/audit/search", adminToken, `{"words": "`+word+`"}`)
		if status != http.StatusOK || len(page.Messages) != want {
			return fmt.Errorf("an auditor's search for %s gives status %d and %v", word, status, page.Messages)
		}
		return nil
	})
}

func (s *site) postAdmin(node rig.Node, path, token, body string) (status int, outcome ledger.Outcome) {
	s.t.Helper()
	return postJSON[ledger.Outcome](s, node, "/api/admin"+path, token, body)
}

func postJSON[T any](s *site, node rig.Node, path, token, body string) (status int, data T) {
	s.t.Helper()
	status, reply := s.post(node, path, token, body)
	var envelope struct{ Data T }
	require.NoError(s.t, json.Unmarshal(reply, &envelope), "%s", reply)
	return status, envelope.Data
}

func (s *site) post(node rig.Node, path, token, body string) (status int, reply []byte) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, node.URL()+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, reply
}

func TestAnErasedUserIsFoundNowhereAndNeverComesBack(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s, ctx := newSite(t, sourceURL, withDirectory(t, sourceURL, options)), t.Context()
		s.sim.SetName("mallory", "SECRET name")
		joined, secret := time.Now().Add(-time.Hour), sim.Content{Text: "SECRET"}
		s.sim.SetGroup("hall", sim.Group{Super: true})
		s.sim.Join("hall", joined, "mallory", "bob", "carol")
		s.sim.Join("team", joined, "mallory", "bob", "carol")
		s.send(sim.Message{From: "mallory", Target: "carol", Content: secret, At: joined, Era: sim.OneSided})
		s.start("ingest")
		sink, query := s.start("sink"), s.start("query")
		s.awaitCaughtUp()
		s.sim.SetAlias("team", "mallory", "SECRET alias")
		s.send(sim.Message{From: "mallory", Type: wildfire.Group, Target: "hall", Content: secret, RowsFirst: true})
		s.send(sim.Message{From: "mallory", Type: wildfire.Chatroom, Target: "lobby", Content: secret})
		s.send(sim.Message{From: "mallory", To: []string{"bob", "carol"}, Content: secret})
		s.send(sim.Message{From: "mallory", Target: "bob", InChatWith: "carol", Content: secret})
		s.send(sim.Message{From: "bob", Target: "mallory", Content: sim.Content{Text: "lost"}, LoseBody: true, Era: sim.NoConversation})
		recalled := s.send(sim.Message{From: "mallory", Type: wildfire.Group, Target: "team", Content: secret})
		require.NoError(t, s.sim.Recall(ctx, recalled, sim.Change{By: "bob"}))
		require.NoError(t, s.sim.Edit(ctx, s.say("mallory", "bob", "SECRET"), sim.Content{Text: "SECRET, edited"}, sim.Change{}))
		require.NoError(t, s.sim.DeleteBody(ctx, s.say("mallory", "carol", "SECRET")))
		s.send(sim.Message{From: "bob", Type: wildfire.Group, Target: "team", Content: sim.Content{Text: "hello"}})
		producer, topic := s.kafka()
		require.NoError(t, producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("\xff from mallory: SECRET")}).FirstErr())
		s.awaitJudged()
		s.awaitViews(query)
		s.awaitCount(2, "SELECT uniqExact(name) FROM directory WHERE name LIKE 'SECRET%'")
		require.Equal(t, []string{"bodies", "dead_letters", "directory"}, s.tablesWith("SECRET"))
		require.Eventually(t, func() bool { return s.awaitViews(query).Clean() && s.redisHolds("SECRET") }, patience, time.Second)
		s.awaitAudited(query, "SECRET", 8)

		require.Regexp(t, `remove 8 messages, \d+ timeline rows, 2 names and 1 dead letters(?s).*--yes`, s.run(0, "erase", "--user", "mallory").Stdout)
		s.awaitViews(query)
		// The sink sleeps through the erasure, and wakes to one more message.
		pausing(t, sink.Server)(func() {
			s.sim.SetName("mallory", "SECRET new name")
			s.say("mallory", "bob", "SECRET")
			require.Contains(t, s.run(0, "erase", "--user", "mallory", "--yes").Stdout, "Done")
			require.Empty(t, s.tablesWith("SECRET"))
		})

		gone := func(s *site, query rig.Node) {
			t.Helper()
			s.awaitHistory(query, "mallory")
			s.awaitAudited(query, "SECRET", 0)
			s.awaitHistory(query, "bob", "hello")
			s.awaitHistory(query, "carol", "hello")
			s.awaitCount(1, "SELECT uniqExact(mid) FROM bodies")
			s.awaitCount(2, "SELECT count() FROM timelines FINAL")
			require.Empty(t, s.tablesWith("SECRET"))
			// A pass names those who are erased in its plan, until it ends.
			require.Eventually(t, func() bool { return !slices.Contains(s.tablesWith("mallory"), "removal_plans") }, patience, 100*time.Millisecond)
			require.Subset(t, []string{"audit_log", "directory", "ledger", "removal_plans"}, s.tablesWith("mallory"))
		}
		s.awaitCaughtUp()
		gone(s, query)
		require.Eventually(t, func() bool { return !s.redisHolds("SECRET") }, patience, 100*time.Millisecond)
		require.Regexp(t, `0 missing, 0 differing, 0 repaired(?s).*an erasure removed them`, s.run(0, "verify", "--repair").Stdout)
		s.run(0, "replay", "--from", "beginning")
		gone(s, query)

		rebuilt := s.with("CLICKHOUSE_URL", testenv.ClickHouse(t))
		rebuilt.run(0, "replay", "--from", "beginning")
		require.Empty(t, rebuilt.tablesWith("SECRET"))
		rebuilt.awaitCount(1, "SELECT uniqExact(name) FROM directory WHERE id = 'bob' AND name = ?", sim.NameOf("bob"))
		gone(rebuilt, rebuilt.start("query"))

		s.say("mallory", "bob", "a new start")
		s.awaitHistory(query, "mallory", "a new start")
		s.awaitCount(2, "SELECT count() FROM audit_log WHERE action = 'wfarchive erase'")
	})
}

func TestAHoldOutranksRetentionAndErasureThroughARebuild(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		s := newSite(t, sourceURL, options)
		old := time.Now().AddDate(0, -3, 0)
		inGroup := func(from, group, text string, at time.Time) {
			s.send(sim.Message{From: from, Type: wildfire.Group, Target: group, Content: sim.Content{Text: text}, At: at})
		}
		s.sim.Join("team", old, "mallory", "bob", "carol")
		s.sim.Join("board", old, "carol", "dave")
		s.sim.Join("legal", old, "carol", "dave")
		inGroup("carol", "board", "MINUTES", old.Add(time.Hour))
		inGroup("carol", "legal", "CONTRACT", old.Add(2*time.Hour))
		inGroup("carol", "team", "RECEIVED", old.Add(3*time.Hour))
		s.send(sim.Message{From: "carol", Target: "dave", Content: sim.Content{Text: "EXPIRED"}, At: old})
		s.start("ingest")
		s.start("sink")
		query := s.start("query")
		s.awaitCaughtUp()
		// The body reaches the stream well before the row that will protect it.
		s.send(sim.Message{From: "mallory", Type: wildfire.Group, Target: "team", Content: sim.Content{Text: "EVIDENCE"}, Between: s.awaitCaughtUp})
		s.say("mallory", "carol", "SECRET")
		s.say("carol", "dave", "recent")
		s.awaitViews(query)

		s.run(0, "hold", "add", "--user", "bob", "--reason", "case 14")
		status, _ := s.postAdmin(query, "/holds", "wrong", `{"group": "legal"}`)
		require.Equal(t, http.StatusUnauthorized, status)
		status, _ = s.postAdmin(query, "/retention", adminToken, `{"gruop": "legal", "period": "1d", "yes": true}`)
		require.Equal(t, http.StatusBadRequest, status)
		_, hold := s.postAdmin(query, "/holds", adminToken, `{"group": "legal"}`)
		require.Equal(t, "admin", hold.Decision.Actor)
		s.run(2, "retention", "set", "1d", "--group", "", "--yes")
		s.run(0, "retention", "set", "forever", "--group", "board")
		require.Contains(t, s.run(0, "retention", "set", "30d").Stdout, "remove 1 messages and 4 timeline rows")
		_, retention := s.postAdmin(query, "/retention", adminToken, `{"period": "30d", "yes": true}`)
		require.True(t, retention.Decided)
		s.awaitNoTableWith("EXPIRED")
		require.Contains(t, s.run(0, "erase", "--user", "mallory", "--yes").Stdout, "Holds keep 1 messages")

		held := func(s *site, query rig.Node) {
			t.Helper()
			s.awaitHistory(query, "bob", "RECEIVED", "EVIDENCE")
			s.awaitHistory(query, "carol", "MINUTES", "CONTRACT", "recent")
			s.awaitHistory(query, "mallory")
			s.awaitAudited(query, "EVIDENCE", 1)
			s.awaitNoTableWith("SECRET")
			s.awaitHistory(query, "dave", "MINUTES", "CONTRACT", "recent")
			require.Contains(t, s.run(0, "hold", "list").Stdout, `hold user "bob", for "case 14"`)
		}
		held(s, query)
		// Neither a longer period nor a later hold shows a user anything again.
		s.run(0, "retention", "clear")
		s.run(0, "hold", "add", "--user", "dave")
		s.run(0, "verify")
		rebuilt := s.with("CLICKHOUSE_URL", testenv.ClickHouse(t))
		rebuilt.run(0, "replay", "--from", "beginning")
		rebuiltQuery := rebuilt.start("query")
		held(rebuilt, rebuiltQuery)
		// The stream still had what the later hold covers.
		rebuilt.awaitAudited(rebuiltQuery, "EXPIRED", 1)
		s.awaitAudited(query, "EXPIRED", 0)

		require.Contains(t, s.run(0, "hold", "lift", "--user", "bob").Stdout, "remove 1 messages")
		s.run(0, "hold", "lift", "--user", "bob", "--yes")
		s.awaitNoTableWith("EVIDENCE")
		s.awaitHistory(query, "bob", "RECEIVED")
		s.run(0, "release", "--before", "1s", "--yes")
		require.Len(t, strings.Split(strings.TrimSpace(s.run(0, "ledger").Stdout), "\n"), 1+9)
	})
}

func TestMessagesAgeOutOfCachedPagesAndOfTheTables(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "", "REDIS_URL", "")
	s.send(sim.Message{From: "alice", Target: "bob", Content: sim.Content{Text: "ANCIENT"}, At: time.Now().AddDate(-1, 0, 0)})
	s.run(0, "retention", "set", "30d", "--yes")
	node := s.start("run")
	s.awaitCaughtUp()
	require.Empty(t, s.tablesWith("ANCIENT"), "the backfill stored what was past its period")
	s.say("alice", "bob", "FLEETING")
	s.awaitTexts(node, "bob", "alice", "FLEETING")
	s.run(0, "retention", "set", "15s", "--chat", "alice,bob", "--yes")
	s.awaitTexts(node, "bob", "alice")
	s.awaitNoTableWith("FLEETING")
	s.run(0, "retention", "set", "forever", "--chat", "alice,bob")
	s.run(0, "verify")
}
