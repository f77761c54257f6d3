package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/original/originaltest"
	"wfarchive/internal/sim"
	"wfarchive/internal/sim/store"
	"wfarchive/internal/testenv"
	"wfarchive/schema"
)

type story struct {
	*site
	clock time.Time
}

func (s *story) from(date string) {
	var err error
	s.clock, err = time.Parse(time.DateOnly, date)
	require.NoError(s.t, err)
}

func (s *story) post(m sim.Message, text string) int64 {
	s.clock = s.clock.Add(time.Hour)
	m.At, m.Text = s.clock, text
	return s.send(m)
}

func (s *story) chat(from, to, text string) int64 {
	return s.post(sim.Message{From: from, Target: to}, text)
}

func (s *story) group(from, group, text string) int64 {
	return s.post(sim.Message{From: from, Type: schema.Group, Target: group}, text)
}

func (s *story) must(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func pack(t *testing.T, name, dir string, args ...string) {
	args = append([]string{"--owner=0", "--group=0", "--numeric-owner", "--sort=name", "-I", "gzip -9", "-cf", filepath.Join(releasedDir, name+".tar.gz"), "-C", dir}, args...)
	output, err := exec.Command("tar", append(args, ".")...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func packTopic(s *site, name string) {
	t := s.t
	client, topic := s.kafka()
	ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic, topic+".state")
	require.NoError(t, err)
	var total int
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	reader, err := kgo.NewClient(append(client.Opts(), kgo.ConsumeTopics(topic, topic+".state"))...)
	require.NoError(t, err)
	defer reader.Close()
	var records []releasedRecord
	for len(records) < total {
		for _, r := range reader.PollFetches(t.Context()).Records() {
			records = append(records, releasedRecord{r.Topic != topic, r.Partition, r.Key, r.Value})
		}
	}
	text, _ := json.MarshalIndent(records, "", " ")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "records.json"), text, 0o644))
	pack(t, name, dir)
}

// recordMongo leaves a topic with a MongoDB site's events.
func recordMongo(t *testing.T) *site {
	s := &story{site: newSite(t, testenv.Mongo(t), sim.Options{Mongo: store.MongoOptions{BareBodies: true}}, "REDIS_URL", "", "BACKFILL", "false")}
	ctx := t.Context()
	s.from("2025-08-01")
	s.sim.Join("desk", s.clock, "mona", "nick")
	s.chat("mona", "nick", "never archived")
	unseen := s.chat("mona", "nick", "its delete names a row that the archive never had")
	node := s.start("run")
	s.awaitCaughtUp()
	s.chat("mona", "nick", "a plan from MongoDB")
	s.group("nick", "desk", "MongoDB 的合同")
	edited, recalled := s.chat("mona", "nick", "first wording"), s.chat("nick", "mona", "taken back")
	own, everyones := s.chat("mona", "nick", "nick deletes his copy"), s.group("mona", "desk", "deleted by an admin")
	s.post(sim.Message{From: "mona", Target: "nick", Era: sim.NoConversation, LoseBody: true}, "rows that wait for a body")
	s.sim.Join("solo", s.clock, "mona")
	s.post(sim.Message{From: "mona", Type: schema.Group, Target: "solo", LoseRowOf: "mona"}, "a body with no conversation")
	s.chat("nick", "mona", "the last word")
	s.awaitCaughtUp()
	s.must(s.sim.Edit(ctx, edited, sim.Content{Text: "second wording"}, sim.Change{}))
	s.must(s.sim.Recall(ctx, recalled, sim.Change{}))
	s.must(s.sim.DeleteForUser(ctx, "nick", own))
	s.must(s.sim.DeleteForUser(ctx, "nick", unseen))
	s.must(s.sim.DeleteBody(ctx, everyones))
	client, topic := s.kafka()
	s.must(client.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte("stray"), Value: []byte("\xff\xff\xff")}).FirstErr())
	time.Sleep(7 * time.Second)
	s.awaitCaughtUp()
	s.must(node.Stop())
	packTopic(s.site, "kafka-mongo")
	return s.site
}

func TestRecordStores(t *testing.T) {
	binary = os.Getenv("RELEASED_BINARY")
	mongo, ctx := recordMongo(t), t.Context()
	mysql := testenv.PrivateMySQL(t)
	var uuid string
	require.NoError(t, testenv.OpenMySQL(t, mysql.URL()).QueryRow("SELECT @@server_uuid").Scan(&uuid))
	require.NoError(t, os.WriteFile(filepath.Join(releasedDir, "server-uuid.txt"), []byte(uuid), 0o644))
	data, relayDir, backup, words := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "words")
	require.NoError(t, os.WriteFile(words, []byte("bribe\n回扣\n"), 0o644))
	s := &story{site: newSite(t, mysql.URL(), sim.Options{XOR: true}, "REDIS_URL", "", "LISTEN", "127.0.0.1:0")}
	embedded := s.with("CLICKHOUSE_URL", "", "STREAM_URL", "", "DATA_DIR", data, "WATCH_WORDS", words)
	sites := []*site{s.site, s.with("CLICKHOUSE_URL", testenv.ClickHouse(t), "STREAM_URL", "file://"+relayDir), embedded}
	decide := func(args ...string) {
		for _, each := range sites {
			each.run(0, args...)
		}
	}
	caughtUp := func() {
		for _, each := range sites {
			each.inspected().awaitCaughtUp()
		}
	}

	// History, which the backfill copies. The rows of erin and frank share a table.
	s.from("2024-05-01")
	s.sim.Join("pair", s.clock, "erin", "frank")
	s.sim.Join("team", s.clock, "alice", "bob", "carol", "mallory")
	s.sim.SetGroup("hall", sim.Group{Super: true, SharesHistory: true})
	s.sim.Join("hall", s.clock, "alice", "bob", "carol")
	s.sim.SetChannel("news", "dave", "alice", "bob")
	for _, group := range []string{"brief", "case", "lifted", "cleared"} {
		s.sim.Join(group, s.clock, "bob", "carol")
	}
	s.chat("erin", "frank", "released, then purged")
	s.from("2024-09-10")
	s.chat("erin", "frank", "purged unannounced: the old plan")
	s.chat("frank", "erin", "purged unannounced: a reply")
	s.group("erin", "pair", "purged unannounced: in a group")
	s.group("frank", "pair", "purged unannounced: 旧合同")
	s.from("2025-01-10")
	s.chat("erin", "frank", "still in the source")
	s.chat("alice", "bob", "Hello, the Ｐｌａｎ is ready")
	s.chat("carol", "dave", "the first of theirs")
	s.post(sim.Message{From: "bob", Target: "alice", Era: sim.NoConversation}, "an old-style row")
	s.group("bob", "brief", "removed by its period")
	s.group("bob", "case", "due, but held")
	s.group("bob", "lifted", "removed once its hold was lifted")
	s.group("carol", "team", "合同已经签了 🎉")
	var nodes []interface{ Stop() error }
	for _, each := range sites {
		nodes = append(nodes, each.start("run"))
	}
	caughtUp()

	s.from("2025-06-02")
	s.post(sim.Message{From: "alice", Target: "bob", Line: 1}, "on another line")
	s.post(sim.Message{From: "bob", Target: "alice", Content: sim.Content{ContentType: 3, Binary: []byte{0, 1, 0xff}, MediaType: 1, MediaURL: "http://media.example/a.jpg", Extra: `{"w":4}`}}, "[image]")
	s.group("alice", "hall", "a plan for the super group")
	s.post(sim.Message{From: "alice", Type: schema.Group, Target: "hall", To: []string{"bob"}}, "directed in the super group")
	s.post(sim.Message{From: "alice", Type: schema.Group, Target: "team", To: []string{"carol"}}, "directed in a group")
	s.post(sim.Message{From: "dave", Type: schema.Channel, Target: "news"}, "on the channel")
	s.post(sim.Message{From: "carol", Type: schema.Chatroom, Target: "lobby"}, "in the chatroom")
	s.post(sim.Message{From: "dave", To: []string{"alice", "erin"}}, "a multicast")
	s.post(sim.Message{From: "robot", Target: "alice", InChatWith: "bob"}, "a robot's reply")
	s.post(sim.Message{From: "alice", Target: "bob", Content: sim.Content{Expire: time.Minute}}, "expired")
	s.post(sim.Message{From: "alice", Target: "bob", Content: sim.Content{Expire: 67 * 365 * 24 * time.Hour}}, "expires in 67 years")
	s.group("bob", "team", "is a bribe a 回扣?")
	edited, recalled := s.chat("alice", "bob", "draft plan"), s.group("bob", "team", "a plan that was recalled")
	replaced := s.group("carol", "team", "replaced by an admin")
	own, everyones := s.chat("alice", "bob", "bob deletes his copy"), s.group("alice", "team", "deleted for everyone")
	unhidden := s.chat("dave", "carol", "deleted, then unhidden")
	s.group("bob", "cleared", "carol clears this")
	s.group("carol", "cleared", "and this")
	s.chat("mallory", "alice", "erased with its sender")
	s.group("mallory", "team", "erased too, with its bribe")
	s.chat("alice", "mallory", "sent to the erased user")
	s.chat("bob", "alice", "the newest")
	caughtUp()
	s.must(s.sim.Edit(ctx, edited, sim.Content{Text: "final plan"}, sim.Change{}))
	s.must(s.sim.Recall(ctx, recalled, sim.Change{}))
	s.must(s.sim.AdminDelete(ctx, replaced, sim.Change{}))
	s.must(s.sim.DeleteForUser(ctx, "bob", own))
	s.must(s.sim.DeleteBody(ctx, everyones))
	s.must(s.sim.ClearConversation(ctx, "carol", sim.Conversation{Type: schema.Group, Target: "cleared"}))
	time.Sleep(2 * time.Second)
	from := time.Now().Format(time.RFC3339)
	s.must(s.sim.DeleteForUser(ctx, "carol", unhidden))
	time.Sleep(2 * time.Second)
	until := time.Now().Format(time.RFC3339)
	caughtUp()
	decide("release", "--before", "2024-06-01")
	s.must(s.sim.Purge(ctx, sim.Purge{Before: time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC)}))
	time.Sleep(7 * time.Second)
	s.must(s.sim.Purge(ctx, sim.Purge{Before: time.Date(2024, 12, 1, 0, 0, 0, 0, time.UTC)}))
	for _, each := range sites {
		each.inspected().awaitJudged()
		each.inspected().awaitCount(1, "SELECT toUInt64(count() > 0) FROM purges")
		each.awaitViews(each.start("query"))
	}
	decide("unhide", "--from", from, "--to", until)

	// Imported versions of one message have no order.
	old := originaltest.New(t, false)
	for i := range int64(4) {
		for user, wording := range map[string]string{"alice": "one wording", "dave": "another wording"} {
			text := "imported, " + wording + " " + string(rune('a'+i))
			payload, _ := (&schema.MessageContent{Type: 1, SearchableContent: text}).MarshalVT()
			peer := map[string]string{"alice": "dave", "dave": "alice"}[user]
			old.Insert(originaltest.Row{Mid: schema.FirstMid(time.Date(2021, 3, 1, 0, 0, 0, 0, time.UTC)) + i, User: user, Sender: "dave", Target: peer, ContentType: 1, Data: payload, Key: &text})
		}
	}
	embedded.run(0, "import", "archive", "--from", old.URL)
	embedded.with("STREAM_URL", mongo.Settings["STREAM_URL"]).run(0, "replay", "--from", "beginning")

	decide("hold", "add", "--group", "case", "--reason", "case 14")
	decide("hold", "add", "--group", "lifted")
	decide("hold", "add", "--user", "frank")
	decide("retention", "set", "99y", "--yes")
	decide("retention", "set", "forever", "--chat", "alice,bob", "--yes")
	decide("retention", "set", "50y", "--group", "team", "--yes")
	decide("retention", "clear", "--group", "team", "--yes")
	for _, group := range []string{"brief", "case", "lifted"} {
		decide("retention", "set", "30d", "--group", group, "--yes")
	}
	decide("hold", "lift", "--group", "lifted", "--yes")
	embedded.run(0, "search", "plan")
	embedded.inspected().awaitCount(3, "SELECT count() FROM watch_flags FINAL")
	embedded.run(0, "backup", backup)
	decide("erase", "--user", "mallory", "--yes")
	require.NoError(t, os.WriteFile(filepath.Join(releasedDir, "ledger.json"), []byte(embedded.run(0, "ledger", "--json").Stdout), 0o644))
	caughtUp()
	for _, rows := range []string{
		"bodies WHERE conv = 0", "bodies WHERE digest = 0", "timelines WHERE user_id = ''", "unplaced FINAL WHERE NOT settled AND mid = 0", "unplaced FINAL WHERE NOT settled AND mid > 0",
		"sweeps", "floors", "purges", "dead_letters", "watch_flags", "audit_log", "removal_notes", "state WHERE key = 'checkpoint'",
	} {
		embedded.inspected().awaitCount(1, "SELECT toUInt64(count() > 0) FROM "+rows)
	}
	for _, node := range nodes {
		s.must(node.Stop())
	}
	packTopic(s.site, "kafka-mysql")
	pack(t, "relay", relayDir)
	pack(t, "backup", backup)

	// A second start deletes the parts that merges have replaced.
	again := embedded.with("SOURCE_URL", testenv.MySQL(t)).start("run")
	embedded.inspected().awaitCount(0, "SELECT count() FROM system.parts WHERE NOT active")
	s.must(again.Stop())
	pack(t, "archive", data, "--exclude=access.json", "--exclude=engine.log", "--exclude=config.xml", "--exclude=users.xml", "--exclude=preprocessed_configs")
}

func TestRecordShown(t *testing.T) {
	binary = os.Getenv("RELEASED_BINARY")
	dir := t.TempDir()
	for name, open := range releasedStores {
		t.Run(name, func(t *testing.T) {
			s, node := open(t)
			time.Sleep(12 * time.Second)
			all := s.shown(node)
			// English wording may change, and a dead letter's id and time belong to the archive that kept it.
			for kind, names := range map[string][]string{"ledger": {"summary"}, "dead letters": {"id", "error", "storedAt"}} {
				for _, entry := range all[kind][""] {
					for _, name := range names {
						delete(entry.(map[string]any), name)
					}
				}
			}
			if name != "archive" && name != "backup" {
				delete(all, "audit log")
			} else {
				all["audit log"][""] = auditLogBefore(all["audit log"][""])
			}
			text, _ := json.MarshalIndent(all, "", " ")
			require.NoError(t, os.WriteFile(filepath.Join(dir, name+".json"), text, 0o644))
		})
	}
	pack(t, "shown", dir)
}

// auditLogBefore drops the entries that opening the store has added.
func auditLogBefore(entries []any) (old []any) {
	packed, _ := os.Stat(filepath.Join(releasedDir, "archive.tar.gz"))
	for _, entry := range entries {
		if at, _ := time.Parse(time.RFC3339, entry.(map[string]any)["at"].(string)); at.Before(packed.ModTime()) {
			old = append(old, entry)
		}
	}
	return old
}
