package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/ingest"
	"wfarchive/ingest/mongo"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/monitor"
	"wfarchive/internal/purge"
	"wfarchive/schema"
)

var (
	purgeRows  = flag.Int64("purge-rows", 0, "purge a source of this many rows of the reference workload, with no kill")
	purgeKills = flag.Bool("purge-kills", false, "kill the purge at every step, and not only at the most delicate")
)

// purgeable is a server of its own, so that its whole disk can be weighed.
type purgeable struct {
	url, directURL string
	options        sim.Options
	reader         ingest.Copier
	// textLength lets a few messages outweigh what the files take when they are nearly empty.
	textLength int
	// weigh returns the bytes of Wildfire's tables, and of those with the log.
	weigh func() (tables, all int64)
	// A kill follows each of these statements.
	delicate, others []string
}

func weighFiles(t *testing.T, pattern string) (bytes int64) {
	names, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func purgeableMySQL(t *testing.T) purgeable {
	server := testenv.PrivateMySQL(t)
	reader, err := mysql.Open(t.Context(), server.URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	return purgeable{
		url: server.URL(), directURL: server.URL(), reader: reader, textLength: 1500,
		weigh: func() (int64, int64) {
			tables := weighFiles(t, server.Dir()+"/data/wfchat/*")
			return tables, tables + weighFiles(t, server.Dir()+"/data/binlog.*")
		},
		delicate: []string{" WRITE, ", "RENAME TABLE"},
		others: []string{"GET_LOCK", "LOCK TABLES", "TRUNCATE TABLE", "CREATE TABLE `wfchat`", "INSERT INTO `wfchat`", "ANALYZE TABLE",
			"DROP TABLE IF EXISTS `wfchat`", "DELETE FROM `wfchat`.`t_", "\x03COMMIT", " FORCE, "},
	}
}

func purgeableMongo(t *testing.T) purgeable {
	var hurried []string
	if *purgeRows == 0 {
		// As it is shipped, MongoDB takes ten minutes to let go of deleted documents.
		hurried = []string{"--setParameter", "minSnapshotHistoryWindowInSeconds=1", "--syncdelay", "3600"}
	}
	server := testenv.PrivateMongo(t, hurried...)
	reader, err := mongo.Open(t.Context(), server.URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	client, err := driver.Connect(options.Client().ApplyURI(server.URL()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	db := client.Database("wfchat")
	return purgeable{
		url: server.URL(), directURL: "mongodb://" + server.Addr() + "/wfchat?directConnection=true", reader: reader, textLength: 8000,
		options: sim.Options{Mongo: store.MongoOptions{MidIndexes: true, DatedIDs: true}},
		weigh: func() (int64, int64) {
			var stats struct {
				TotalSize float64 `bson:"totalSize"`
			}
			require.NoError(t, db.Client().Database("admin").RunCommand(t.Context(), bson.M{"fsync": 1}).Err())
			require.NoError(t, db.RunCommand(t.Context(), bson.M{"dbStats": 1}).Decode(&stats))
			// The oplog is left out: it is a ring of a fixed size.
			return int64(stats.TotalSize), int64(stats.TotalSize)
		},
		delicate: []string{"commitTransaction"},
		others:   []string{"$changeStream", "startTransaction", "getParameter"},
	}
}

func (p purgeable) count(t *testing.T, from, to time.Time) (rows int64) {
	require.NoError(t, ingest.Scan{Source: p.reader, Workers: 2}.Run(t.Context(), schema.MidsBetween(from, to), func(chunk ingest.Chunk) error {
		rows += int64(chunk.Rows())
		return nil
	}))
	return rows
}

func randomTexts(length int) (texts []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		text := make([]byte, length)
		for i := range text {
			text[i] = 'a' + byte(random.IntN(26))
		}
		texts = append(texts, string(text))
	}
	return texts
}

// chatDuring sends private messages until the returned function is called, which tells the longest that one took to be written.
func (s *site) chatDuring(users, rowsPerSecond int) (stop func() (longest time.Duration, sent int)) {
	var mu sync.Mutex
	var took []time.Duration
	end := s.traffic(s.sim.Run, sim.Workload{Shape: sim.PrivateOnly, Seed: 2, Users: users, RowsPerSecond: rowsPerSecond, OnCommit: func(c sim.Commit) {
		mu.Lock()
		defer mu.Unlock()
		took = append(took, c.At.Sub(schema.MidTime(c.Mid)))
	}})
	return func() (time.Duration, int) {
		end()
		return slices.Max(took), len(took)
	}
}

func (s *site) requireHistories(node rig.Node) {
	s.t.Helper()
	diff, err := node.DiffHistories(s.t.Context(), s.sim, s.im, s.sim.Users())
	require.NoError(s.t, err)
	require.True(s.t, diff.Clean() && diff.Checked > 0, diff)
	s.t.Log(diff)
}

func (s *site) capacity() (capacity *monitor.Capacity) {
	s.t.Helper()
	outcome, err := s.Run(s.t.Context(), "status", "--json")
	require.NoError(s.t, err)
	var snapshot monitor.Snapshot
	require.NoError(s.t, json.Unmarshal([]byte(outcome.Stdout), &snapshot), outcome)
	return snapshot.Capacity
}

func TestPurgeFreesTheDiskUnderLiveChat(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) purgeable{"mysql": purgeableMySQL, "mongo": purgeableMongo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runPurge(t, open(t))
		})
	}
}

func runPurge(t *testing.T, source purgeable) {
	s, ctx := alone(t, source.url, source.options, "BACKUP_URL", "file://"+t.TempDir()), t.Context()
	history, days, chatRate := sim.Workload{Seed: 1, Users: 3, Rows: 3000, Texts: randomTexts(source.textLength)}, 90, 10
	wire := &tripwire{t: t, texts: source.delicate}
	if *purgeKills {
		wire.texts = slices.Concat(source.delicate, source.others, []string{"INSERT INTO audit_log", "FROM timelines", "BACKUP ", "INSERT INTO ledger"})
	}
	if *purgeRows > 0 {
		history, days, chatRate, wire.texts = sim.Workload{Seed: 1, Users: 60, Rows: *purgeRows}, 700, 60, nil
		if store.IsMongo(source.url) {
			// Fewer and larger files, since none under a megabyte is compacted; and less chat, since it goes on for a quarter of an hour.
			history.Users, days, chatRate = 4, 120, 3
		}
	}
	end, before := daysAgo(1), daysAgo(1+days/10).Truncate(time.Second)
	require.NoError(t, s.sim.Load(ctx, history, daysAgo(1+days), end))
	for _, age := range []int{days, days - 1, days - 2, 3, 2} {
		s.sayAt("alice", "bob", "hello", age)
	}
	if !store.IsMongo(source.url) && *purgeRows == 0 {
		// This table cannot be replaced, and is deleted from.
		s.sourceExec("CREATE TRIGGER mine BEFORE INSERT ON " + userTable("bob") + " FOR EACH ROW SET NEW._line = NEW._line")
	}
	node := s.start("run")
	s.awaitCaughtUp()
	old, kept := source.count(t, time.Time{}, before), source.count(t, before, end)
	tablesBefore, allBefore := source.weigh()

	command := []string{"purge", "--before", before.Format(time.RFC3339), "--json"}
	var plan purge.Plan
	require.NoError(t, json.Unmarshal([]byte(s.run(0, command...).Stdout), &plan))
	require.Equal(t, old, plan.Rows)
	command = append(command, "--yes")
	require.Contains(t, s.run(2, command...).Stderr, "PURGE_URL")
	if !store.IsMongo(source.url) && *purgeRows == 0 {
		s.with("PURGE_URL", source.url).requireNothingGoesUnlessSafe(command)
	}
	require.Equal(t, old, source.count(t, time.Time{}, before))
	require.Nil(t, s.capacity().SafeBefore)

	stopChat, began := s.chatDuring(history.Users, chatRate), time.Now()
	purger := s.With("PURGE_URL", source.url)
	if len(wire.texts) > 0 {
		purger = s.With("PURGE_URL", wire.before(source.directURL), "CLICKHOUSE_URL", wire.before(s.Settings["CLICKHOUSE_URL"]))
	}
	outcome, killedAt := wire.run(purger, command...)
	for ; killedAt != ""; outcome, killedAt = wire.run(purger, command...) {
		t.Logf("killed after %q", killedAt)
		require.Equal(t, kept, source.count(t, before, end), killedAt)
	}
	took := time.Since(began)
	longest, sent := stopChat()
	require.Zero(t, outcome.Code, "%s", outcome)
	require.Empty(t, wire.texts, "the purge never took these steps")

	tablesAfter, allAfter := source.weigh()
	freed := float64(allBefore-allAfter) / float64(tablesBefore)
	t.Logf("%s", outcome.Stderr)
	t.Logf("purged %d of %d rows in %s; tables %d to %d bytes, log +%d bytes, %.1f%% freed; the slowest of %d messages took %s",
		old, old+kept, took.Round(time.Millisecond), tablesBefore, tablesAfter, allAfter-tablesAfter-allBefore+tablesBefore, 100*freed, sent, longest)
	require.GreaterOrEqual(t, freed, 0.7)
	require.Equal(t, []int64{0, kept}, []int64{source.count(t, time.Time{}, before), source.count(t, before, end)})
	s.awaitJudged()
	// Nothing that chat wrote meanwhile has left the source.
	require.NotContains(t, s.run(0, "verify", "--from", before.Format(time.RFC3339)).Stdout, "only in the archive")
	require.Empty(t, s.purges())
	s.requireHistories(node)
	require.True(t, before.Equal(*s.capacity().SafeBefore))

	// The archive knows which rows have left, so a clear reaches them.
	require.NoError(t, s.sim.ClearConversation(ctx, "alice", sim.Conversation{Target: "bob"}))
	s.awaitTexts(node, "alice", "bob")
	if *purgeRows == 0 {
		require.NoError(t, node.Stop())
		runSchedule(ctx, s.with("PURGE_URL", source.url, "SOURCE_KEEPS", "5d"), source)
	}
}

func (s *site) requireNothingGoesUnlessSafe(command []string) {
	require.Contains(s.t, s.with("BACKUP_URL", "").run(2, command...).Stderr, "BACKUP_URL")
	require.Contains(s.t, s.run(2, "purge", "--before", "1d", "--yes").Stderr, "--young")
	s.exec("ALTER TABLE bodies UPDATE recipient = 'mallory' WHERE sender = 'alice' SETTINGS mutations_sync = 2")
	require.Contains(s.t, s.run(1, command...).Stderr, "nothing was deleted")
	require.Equal(s.t, purge.Stopped, s.capacity().Purge.State)
	s.exec("ALTER TABLE bodies UPDATE recipient = '' WHERE sender = 'alice' SETTINGS mutations_sync = 2")
}

func runSchedule(ctx context.Context, s *site, source purgeable) {
	t, due := s.t, daysAgo(5)
	require.Positive(t, source.count(t, time.Time{}, due))
	node := s.start("run")
	s.eventually(func() error {
		if last := s.capacity().Purge; last.State != purge.Done || last.Before.Before(due) {
			return fmt.Errorf("the last purge is %+v", last)
		}
		return nil
	})
	require.Zero(t, source.count(t, time.Time{}, due))
	s.awaitJudged()
	s.requireHistories(node)
	metrics, err := node.Get(ctx, "/metrics", "")
	require.NoError(t, err)
	require.True(t, containsAll(string(metrics), "wfarchive_messages ", "wfarchive_safe_to_purge_timestamp_seconds "), metrics)
	require.Regexp(t, `Safe to purge +before`, s.run(0, "status").Stdout)
}
