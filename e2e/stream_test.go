package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

// kafka returns a client and the name of the site's topic.
func (s *site) kafka() (*kgo.Client, string) {
	s.t.Helper()
	address, err := url.Parse(s.Settings["STREAM_URL"])
	require.NoError(s.t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(address.Host))
	require.NoError(s.t, err)
	s.t.Cleanup(client.Close)
	return client, strings.Trim(address.Path, "/")
}

// expireTopic does what retention would.
func (s *site) expireTopic() {
	s.t.Helper()
	client, topic := s.kafka()
	ends, err := kadm.NewClient(client).ListEndOffsets(s.t.Context(), topic)
	require.NoError(s.t, err)
	deleted, err := kadm.NewClient(client).DeleteRecords(s.t.Context(), ends.Offsets())
	require.NoError(s.t, err)
	require.NoError(s.t, deleted.Error())
}

func countEvents(s *site, mid int64) int {
	s.t.Helper()
	return strings.Count(s.run(0, "tail", "--from", "beginning", "--follow=false").Stdout, `"mid":"`+strconv.FormatInt(mid, 10))
}

func TestAnEmptiedOrOlderClickHouseIsRebuiltFromKafka(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	mix, err := s.sim.NewMix(t.Context(), 5)
	require.NoError(t, err)
	s.start("ingest")
	sink, query := s.start("sink"), s.start("query")
	s.awaitCaughtUp()
	tables := []string{"archive_progress", "state", "bodies", "timelines", "purges", "old_deletes", "clears", "clear_candidates", "departures"}
	for _, table := range tables {
		s.exec(fmt.Sprintf("CREATE TABLE copy_%s ENGINE = Memory AS SELECT * FROM %[1]s", table))
	}
	require.NoError(t, mix.Run(t.Context(), sim.Workload{Rows: 1200, Connections: 1}))
	s.acceptMixPurges()

	// Put back under a sink that does not know, which must not write its position over the older one.
	pausing(t, sink.Server)(func() {
		for _, table := range tables {
			s.exec("TRUNCATE TABLE "+table, fmt.Sprintf("INSERT INTO %s SELECT * FROM copy_%[1]s", table))
		}
	})
	s.awaitJudged()
	s.awaitViews(query)

	require.NoError(t, sink.Stop())
	s.exec("DROP DATABASE " + s.database() + " SYNC")
	require.NoError(t, sink.Restart(t.Context()))
	s.awaitJudged()
	s.awaitViews(query)
	s.run(0, "verify")
}

func TestPastTheTopicsRetentionTheSinkStopsUntilARepair(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.load(20, 300)
	s.start("ingest")
	sink, query := s.start("sink"), s.start("query")
	s.awaitCaughtUp()
	require.NoError(t, sink.Stop())
	s.exec("DROP DATABASE " + s.database() + " SYNC")
	s.expireTopic()
	require.NoError(t, sink.Restart(t.Context()))

	require.Contains(t, s.awaitStage(sink, "sink", "halted"), "wfarchive verify --repair")
	require.Regexp(t, `FAIL +Sink position: .*retention`, s.run(1, "doctor").Stdout)
	require.Contains(t, s.run(2, "replay", "--from", "1h").Stderr, "no longer reaches back")
	require.Contains(t, s.run(2, "replay", "--from", "0:0").Stderr, "no longer reaches back")
	require.Contains(t, s.run(0, "verify", "--repair", "--from", "24h").Stdout, "stays halted")
	s.run(0, "verify", "--repair")
	s.awaitStage(sink, "sink", "active")
	s.say("alice", "bob", "after the repair")
	s.awaitViews(query)
}

func TestATopicMadeAgainStopsBothStagesUntilARepair(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	edited := s.say("alice", "bob", "draft")
	ingest, sink, query := s.start("ingest"), s.start("sink"), s.start("query")
	s.awaitCaughtUp()
	require.NoError(t, sink.Stop())
	require.NoError(t, s.sim.Edit(t.Context(), edited, sim.Content{Text: "lost with the topic"}, sim.Change{}))
	require.NoError(t, ingest.Stop())
	client, topic := s.kafka()
	_, err := kadm.NewClient(client).DeleteTopic(t.Context(), topic)
	require.NoError(t, err)

	s.eventually(func() error { return ingest.Restart(t.Context()) })
	require.NoError(t, sink.Restart(t.Context()))
	require.Contains(t, s.awaitStage(ingest, "ingest", "halted"), "made again")
	require.Contains(t, s.awaitStage(sink, "sink", "halted"), "made again")
	s.run(0, "verify", "--repair")
	s.say("alice", "bob", "after the repair")
	s.awaitViews(query)
}

func TestGoingBackToAnEarlierStreamLosesNoDelete(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	direct := s.with("STREAM_URL", "")
	s.say("alice", "bob", "kept")
	deleted := s.say("alice", "bob", "deleted")
	for _, install := range []*site{direct, s} {
		node := install.start("run")
		s.awaitCaughtUp()
		require.NoError(t, node.Stop())
	}
	require.NoError(t, s.sim.DeleteForUser(t.Context(), "bob", deleted))
	s.awaitViews(direct.start("run"))
}

func TestReplayAndASecondSinkFeedOtherDatabases(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	s.load(20, 500)
	s.start("run")
	s.awaitCaughtUp()
	require.NoError(t, s.sim.Purge(t.Context(), sim.Purge{Before: time.Now().AddDate(-1, 0, 0), Limit: 20}))
	s.acceptPurges(time.Now().AddDate(-1, 0, 0))

	replayed := s.with("CLICKHOUSE_URL", testenv.ClickHouse(t))
	s.run(0, "replay", "--from", "beginning", "--into", replayed.Settings["CLICKHOUSE_URL"])
	replayed.awaitViews(replayed.start("query"))
	replayed.awaitCount(0, "SELECT count() FROM archive_progress")

	second := s.with("CLICKHOUSE_URL", testenv.ClickHouse(t))
	second.start("sink")
	since := time.Now().Format(time.RFC3339Nano)
	mid := s.say("alice", "bob", "to both")
	second.awaitViews(second.start("query"))
	s.awaitCaughtUp()

	s.exec(fmt.Sprintf("ALTER TABLE bodies DELETE WHERE mid = %d SETTINGS mutations_sync = 2", mid))
	require.Contains(t, s.run(0, "replay", "--from", since).Stdout, "Replayed 3 rows")
	s.run(0, "verify")

	type event struct {
		Key  string
		Body struct{ SearchableKey string }
	}
	var events []event
	for line := range strings.Lines(s.run(0, "tail", "--from", since, "--follow=false").Stdout) {
		events = append(events, event{})
		require.NoError(t, json.Unmarshal([]byte(line), &events[len(events)-1]))
	}
	require.Len(t, events, 3)
	require.Contains(t, events, event{Key: "0:0:alice|bob", Body: struct{ SearchableKey string }{"to both"}})
}

func TestUnstorableRecordsAreKeptWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	node := s.start("run")
	client, topic := s.kafka()
	produce := func(value []byte) {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte("foreign"), Value: value}).FirstErr())
	}
	encode := func(batch *schema.Batch) []byte {
		value, err := batch.MarshalVT()
		require.NoError(t, err)
		return value
	}
	produce([]byte("not protobuf"))
	produce([]byte{0x08, 0x96, 0x01})
	produce(encode(&schema.Batch{Format: 1, Bodies: []*schema.Body{{Mid: 3, Sender: "merely parses"}}}))
	unsigned := encode(&schema.Batch{Format: 1, Bodies: []*schema.Body{{Mid: 4, Sender: "format 1"}}})
	require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte("0:0:"), Value: unsigned}).FirstErr())
	produce(encode(&schema.Batch{Format: schema.Format, Bodies: []*schema.Body{{Mid: 1, Sender: "storable"}},
		Deliveries: []*schema.Delivery{{Mid: 1, User: "bob", SuperGroup: true}}}))
	s.say("alice", "bob", "behind the bad records")
	s.awaitViews(node)
	s.awaitCount(4, "SELECT count() FROM dead_letters FINAL")
	s.awaitCount(1, "SELECT count() FROM bodies WHERE sender = 'format 1'")
	s.awaitCount(1, "SELECT count() FROM bodies WHERE sender = 'storable'")
	require.Contains(t, s.run(0, "dlq", "list").Stdout, "neither one user nor one super group")
	require.Contains(t, s.run(0, "dlq", "list", "--json").Stdout, "bm90IHByb3RvYnVm")

	// As if an earlier release had refused a record that this one can store.
	refused := encode(&schema.Batch{Format: schema.Format, Bodies: []*schema.Body{{Mid: 2, Sender: "retried"}}})
	require.NoError(t, s.clickhouse().Exec(t.Context(), "INSERT INTO dead_letters (id, value) SELECT 'earlier', unhex(?)", fmt.Sprintf("%x", refused)))
	require.Contains(t, s.run(2, "dlq", "retry").Stdout, "1 stored, 4 still cannot be")
	s.awaitCount(0, "SELECT count() FROM bodies WHERE sender = 'merely parses'")
	s.awaitCount(1, "SELECT count() FROM bodies WHERE sender = 'retried'")
	s.run(2, "dlq", "drop", "earlier")
	id, _, _ := strings.Cut(s.run(0, "dlq", "list").Stdout, " ")
	s.run(0, "dlq", "drop", id)
	s.awaitCount(3, "SELECT count() FROM dead_letters FINAL")

	// A later release's record may hold a recall, so it is neither buried nor passed.
	const emptyField99 = "\x9a\x06\x00"
	produce(append(encode(&schema.Batch{Format: schema.Format}), emptyField99...))
	s.eventually(func() error {
		if log := node.Log(); !containsAll(log, "halted", "upgrade this sink") {
			return fmt.Errorf("the sink went on: %s", log)
		}
		return nil
	})
	s.awaitStage(node, "sink", "halted")
	s.awaitCount(3, "SELECT count() FROM dead_letters FINAL")
}
