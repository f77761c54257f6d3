package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
)

const pair = "?cluster=pair"

// requireSpread checks that each shard holds some of the large tables, and that no message is on both.
func requireSpread(s *site, shards []*stack.Server) {
	s.t.Helper()
	for _, shard := range shards {
		s.with("CLICKHOUSE_URL", shard.URL()).awaitCount(1,
			"SELECT toUInt64(ifNull((SELECT count() FROM bodies_local) > 0 AND (SELECT count() FROM timelines_local) > 0, 0))")
	}
	s.with("CLICKHOUSE_URL", shards[0].URL()).awaitCount(0, `SELECT count() FROM (SELECT mid FROM (
		SELECT mid, _shard_num AS shard FROM bodies UNION ALL SELECT mid, _shard_num FROM timelines) GROUP BY mid HAVING uniqExact(shard) > 1)`)
}

// MongoDB's bare bodies and deletes by id are what need external tables and mutations.
func TestTwoShardsActAsOneArchive(t *testing.T) {
	t.Parallel()
	shards := testenv.PrivateCluster(t)
	s := newSite(t, testenv.Mongo(t), sim.Options{Mongo: store.MongoOptions{BareBodies: true}}, "CLICKHOUSE_URL", shards[0].URL()+pair)
	query := s.with("CLICKHOUSE_URL", shards[1].URL()+pair).start("query")
	everyPath(s, func() {
		s.start("ingest")
		s.start("sink")
	})
	s.acceptMixPurges()
	// Each page asks both shards, so a few users are read back; verify compares every row.
	s.eventually(func() error {
		audit, err := query.DiffViews(t.Context(), s.sim, s.im, s.sim.Users()[:3])
		if err == nil && (!audit.Clean() || audit.Checked == 0) {
			err = fmt.Errorf("%s", audit)
		}
		return err
	})
	s.run(0, "verify")
	s.run(0, "unhide", "--from", "1h", "--dry-run")
	s.awaitCount(0, "SELECT count() FROM dead_letters")
	requireSpread(s, shards)
	s.awaitCount(1, "SELECT toUInt64(count() > 0) FROM message_archive FINAL WHERE message_dt > now() - INTERVAL 1 DAY")
	require.Contains(t, s.run(0, "doctor").Stdout, "2 shards on 2 servers")
}

func TestWithAShardDownWritesWaitAndReadsFail(t *testing.T) {
	t.Parallel()
	shards := testenv.PrivateCluster(t)
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "CLICKHOUSE_URL", shards[1].URL()+pair)
	for i := range 20 {
		s.say("ann", "ben", fmt.Sprint("before ", i))
	}
	node := s.start("run")
	s.awaitViews(node)

	// The node's own server is up, and holds half of the conversation.
	shards[0].Kill()
	for i := range 10 {
		s.say("ann", "ben", fmt.Sprint("while a shard is down ", i))
	}
	s.awaitStage(node, "sink", "retrying")
	s.eventually(func() error {
		if page, err := node.Fetch(t.Context(), s.im.AuthCode("ben"), rig.Request{Limit: 100}); err == nil {
			return fmt.Errorf("got %d messages from half an archive", len(page.Messages))
		}
		return nil
	})
	require.NoError(t, shards[0].Restart(t.Context()))
	s.awaitViews(node)

	require.Equal(t, 10, strings.Count(s.run(0, "search", "shard is down").Stdout, "while a shard is down"))
	s.run(0, "erase", "--user", "ann", "--yes")
	s.awaitCount(0, "SELECT count() FROM bodies WHERE sender = 'ann'")
	s.awaitCount(0, "SELECT count() FROM timelines WHERE user_id IN ('ann', 'ben')")
	s.run(0, "verify")
}

func TestAClusterKeepsItsPromises(t *testing.T) {
	t.Parallel()
	ctx, shards := t.Context(), testenv.PrivateCluster(t)
	open := func(url string) *archive.Archive {
		opened, err := migrate.Open(ctx, url)
		require.NoError(t, err)
		t.Cleanup(func() { _ = opened.Close() })
		return opened
	}
	refused := func(url, reason string) {
		t.Helper()
		_, err := migrate.Open(ctx, url)
		require.ErrorContains(t, err, reason)
	}
	first, second := open(shards[0].URL()+pair), open(shards[1].URL()+pair)
	firstID, err := first.ID(ctx)
	require.NoError(t, err)
	secondID, err := second.ID(ctx)
	require.NoError(t, err)
	require.Equal(t, firstID, secondID)

	count := func(query string) (n uint64, err error) { return n, first.QueryRow(ctx, query).Scan(&n) }
	requireCount := func(want uint64, query string) {
		t.Helper()
		got, err := count(query)
		require.NoError(t, err)
		require.Equal(t, want, got, query)
	}
	const fill = "INSERT INTO timelines (user_id, mid, version) SELECT 'ann', number, %d FROM numbers(100)"
	require.NoError(t, first.Exec(ctx, fmt.Sprintf(fill, 1)))
	require.NoError(t, second.Exec(ctx, fmt.Sprintf(fill, 2)))
	requireCount(200, "SELECT sum(version) FROM timelines FINAL")
	requireCount(99, "SELECT count() FROM timelines FINAL WHERE mid IN (SELECT mid + 1 FROM timelines)")
	require.NoError(t, first.Exec(ctx, "INSERT INTO purges (first_version, last_version) SELECT number, number FROM numbers(40)"))
	require.NoError(t, second.Mutate(ctx, "timelines", "DELETE WHERE mid IN (SELECT first_version FROM purges)"))
	requireCount(60, "SELECT count() FROM timelines FINAL")

	refused(shards[0].URL(), "put cluster=pair in WFARCHIVE_CLICKHOUSE_URL")
	refused(shards[0].URL()+"?cluster=mirror", "put cluster=pair in WFARCHIVE_CLICKHOUSE_URL")
	refused(shards[0].URL()+"?cluster=typo", "knows no cluster typo")
	open(shards[0].URL() + "_alone")
	refused(shards[0].URL()+"_alone"+pair, "was made for one server")

	// An engine has no Keeper, so replicated tables get as far as asking for one.
	_, err = migrate.Open(ctx, shards[0].URL()+"_mirrored?cluster=mirror")
	require.Error(t, err)
	require.Contains(t, strings.ToLower(err.Error()), "keeper")

	shards[1].Kill()
	require.Error(t, first.Exec(ctx, fmt.Sprintf(fill, 3)))
	require.Error(t, first.Mutate(ctx, "timelines", "DELETE WHERE mid = 50"))
	_, err = count("SELECT count() FROM timelines")
	require.Error(t, err)
	require.NoError(t, shards[1].Restart(ctx))

	// A server's note of the layout is changed in place of the cluster's configuration.
	server := testenv.OpenClickHouse(t, shards[1].URL())
	const note = "CREATE OR REPLACE VIEW cluster_layout AS SELECT ? AS id, 'pair' AS cluster, ? AS weights, toInt64(?) AS shard"
	require.NoError(t, server.Exec(ctx, note, firstID, "[1 1]", 1))
	refused(shards[0].URL()+pair, "is now listed as shard 2")
	require.NoError(t, server.Exec(ctx, note, firstID, "[1 1 1]", 2))
	require.NoError(t, first.Exec(ctx, note, firstID, "[1 1 1]", 1))
	refused(shards[0].URL()+pair, "was made for shards with the weights [1 1 1]")
	require.NoError(t, first.Exec(ctx, note, firstID, "[1 1]", 1))
	require.NoError(t, server.Exec(ctx, "DROP DATABASE wfarchive SYNC"))
	refused(shards[0].URL()+pair, "has lost its part")
}
