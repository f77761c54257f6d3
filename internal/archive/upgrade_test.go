package archive

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const releasedVersion = 4

// oldArchive has the first release's tables.
type oldArchive struct {
	*Archive
	t   *testing.T
	url string
}

func newOldArchive(t *testing.T, url string) *oldArchive {
	t.Helper()
	override(t, &copyRows, 130)
	override(t, &takeoverAfter, time.Second)
	a, err := Connect(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	old := &oldArchive{a, t, url}
	old.migrateOnlyTables(releasedVersion)
	return old
}

func override[T any](t *testing.T, limit *T, value T) {
	usual := *limit
	t.Cleanup(func() { *limit = usual })
	*limit = value
}

func (a *oldArchive) migrateOnlyTables(version int64) {
	a.t.Helper()
	shards, servers, err := a.look(a.t.Context())
	require.NoError(a.t, err)
	agreed, err := a.layoutOf(shards, servers)
	require.NoError(a.t, err)
	require.NoError(a.t, a.migrateServers(a.t.Context(), shards, servers, &agreed, version))
}

func (a *oldArchive) exec(statements ...string) {
	a.t.Helper()
	require.NoError(a.t, a.ExecAll(a.t.Context(), statements...))
}

func (a *oldArchive) number(query string) (n uint64) {
	a.t.Helper()
	require.NoError(a.t, a.QueryRow(a.t.Context(), query).Scan(&n), query)
	return n
}

// fill gives each message two contents and a delete. The folded text is left for the upgrade to derive.
func (a *oldArchive) fill(table string, year int, target string) {
	a.t.Helper()
	a.exec(fmt.Sprintf(`INSERT INTO %s (conv, mid, version, deleted_at, conv_target, sender, content_type, data, searchable_key, digest, stored_at)
		SELECT %d, %d + intDiv(number, 3), number, number %% 3 = 2 AS deleted, '%s', 'alice', 1, if(deleted, '', concat('text ', toString(number))) AS data,
			upper(data), if(deleted, 0, bitOr(xxHash64(data), 1)), 1700000000 + number FROM numbers(240)`,
		table, (&schema.Body{ConvTarget: target}).Conversation().Hash(), schema.FirstMid(time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)), target))
}

func (a *oldArchive) fillYears() (rows []string) {
	a.t.Helper()
	a.fill("bodies", 2021, "alice|bob")
	a.fill("bodies", 2024, "alice|carol")
	a.fill("bodies", 2024, "")
	return a.rows()
}

func (a *oldArchive) rows() (rows []string) {
	a.t.Helper()
	require.NoError(a.t, a.QueryRow(a.t.Context(),
		"SELECT arraySort(groupArray(toString((conv, digest, stored_at, sent_at, "+BodyFields+")))) FROM bodies FINAL").Scan(&rows))
	return rows
}

func (a *oldArchive) requireUpgraded(want []string) {
	a.t.Helper()
	require.NotEmpty(a.t, want)
	require.Equal(a.t, want, a.rows())
	require.Zero(a.t, a.number("SELECT count() FROM bodies WHERE folded_key != lower(searchable_key)"))
	_, servers, err := a.look(a.t.Context())
	require.NoError(a.t, err)
	for _, s := range servers {
		require.False(a.t, a.needsUpgrade(s), "%+v", s)
	}
}

// interruptAgainAndAgain gives each try a little longer, until one ends.
func (a *oldArchive) interruptAgainAndAgain(whole []string) {
	a.t.Helper()
	for limit := 10 * time.Millisecond; ; limit += limit / 4 {
		ctx, cancel := context.WithTimeout(a.t.Context(), limit)
		err := a.Migrate(ctx)
		cancel()
		if err == nil {
			return
		}
		require.Less(a.t, limit, time.Minute, "%v", err)
		var shown uint64
		if a.QueryRow(a.t.Context(), "SELECT count() FROM bodies FINAL").Scan(&shown) == nil {
			require.Len(a.t, whole, int(shown), "a reader saw part of the archive")
		}
	}
}

func startTogether(t *testing.T, url string) {
	t.Helper()
	var roles errgroup.Group
	for range 3 {
		roles.Go(func() error {
			a, err := Open(t.Context(), url)
			if err != nil {
				return err
			}
			return a.Close()
		})
	}
	require.NoError(t, roles.Wait())
}

func TestAnInterruptedUpgradeKeepsEveryRow(t *testing.T) {
	a := newOldArchive(t, testenv.ClickHouse(t))
	a.fillYears()
	a.exec("DELETE FROM bodies WHERE version = 7")
	want := a.rows()
	a.interruptAgainAndAgain(want)
	a.requireUpgraded(want)
}

func TestAnUpgradeGoesOnInsideAPart(t *testing.T) {
	ctx := t.Context()
	a := newOldArchive(t, testenv.ClickHouse(t))
	want := a.fillYears()
	a.migrateOnlyTables(newBodiesVersion)
	_, servers, err := a.look(ctx)
	require.NoError(t, err)
	require.NoError(t, a.eachUpgrade(ctx, servers, (*upgrade).setAside))
	a.exec("SYSTEM STOP MERGES " + newBodies)
	require.NoError(t, a.eachUpgrade(ctx, servers, func(u *upgrade, ctx context.Context) error {
		_, err := (&copyRun{upgrade: u}).step(ctx)
		return err
	}))
	require.Equal(t, copyRows, a.number("SELECT count() FROM "+newBodies))
	_, _, err = a.Inspect(ctx)
	require.ErrorContains(t, err, "has not finished", "a backup would lack rows")

	require.NoError(t, a.Migrate(ctx))
	a.requireUpgraded(want)
	require.Len(t, want, int(a.number("SELECT count() FROM bodies")), "rows were copied twice")
}

func TestRolesThatStartTogetherUpgradeOnce(t *testing.T) {
	a := newOldArchive(t, testenv.ClickHouse(t))
	want := a.fillYears()
	startTogether(t, a.url)
	a.requireUpgraded(want)

	// The slowest role runs the migration after the others are done.
	a.exec(fmt.Sprint("ALTER TABLE migrations DELETE WHERE version_id >= ", newBodiesVersion, " SETTINGS mutations_sync = 1"))
	a.migrateOnlyTables(newBodiesVersion)
	require.NoError(t, a.Migrate(t.Context()))
	a.requireUpgraded(want)

	startTogether(t, testenv.ClickHouse(t))
}

func TestALateInsertOfTheOldReleaseIsKept(t *testing.T) {
	a := newOldArchive(t, testenv.ClickHouse(t))
	require.NoError(t, a.Migrate(t.Context()))
	a.fill(oldBodies, 2024, "alice|bob")
	require.NoError(t, a.Migrate(t.Context()))
	require.Len(t, a.rows(), 240)
	wanted, err := a.SweepWanted(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, wanted, "an erasure may have passed these rows by")
}

func TestAnUpgradeWithNoRoomChangesNothing(t *testing.T) {
	a := newOldArchive(t, testenv.ClickHouse(t))
	want := a.fillYears()
	override(t, &spareBytes, 1<<60)
	err := a.Migrate(t.Context())
	require.True(t, fault.IsHalt(err))
	require.ErrorContains(t, err, "MiB free")
	require.EqualValues(t, releasedVersion, a.number("SELECT toUInt64(max(version_id)) FROM migrations"))
	require.Equal(t, want, a.rows())
}

func TestAnUpgradeLeavesEachRowOnItsShard(t *testing.T) {
	a := newOldArchive(t, testenv.PrivateCluster(t)[0].URL()+"?cluster=pair")
	want := a.fillYears()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_ = a.Migrate(ctx)
	startTogether(t, a.url)
	a.requireUpgraded(want)
	require.EqualValues(t, 2, a.number("SELECT uniqExact(_shard_num) FROM bodies"))
	require.Zero(t, a.number("SELECT count() FROM bodies WHERE _shard_num != intHash64(mid) % 2 + 1"))
	require.NoError(t, a.EachShard(t.Context(), func(conn *clickhouse.Client) error {
		return conn.Exec(t.Context(), "SELECT * FROM message_archive FORMAT Null")
	}))
}

func TestColdBodiesStayColdAfterAnUpgrade(t *testing.T) {
	a := newOldArchive(t, testenv.PrivateClickHouse(t, engine.Options{Config: fmt.Sprintf(`<storage_configuration>
		<disks><cold><path>%s/</path></cold></disks>
		<policies><tiered><volumes>
			<default><disk>default</disk></default>
			<old><disk>cold</disk></old>
		</volumes><move_factor>0</move_factor></tiered></policies></storage_configuration>`, t.TempDir())}).URL())
	since2023 := time.Since(time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC))
	require.NoError(t, a.MoveWhenOld(t.Context(), "tiered", uint(since2023.Hours()/24)))
	want := a.fillYears()
	const coldOf2021 = "SELECT count() FROM bodies WHERE (_disk_name = 'cold') = (toYear(sent_at) = 2021)"
	require.Len(t, want, int(a.number(coldOf2021)))
	require.NoError(t, a.Migrate(t.Context()))
	a.requireUpgraded(want)
	require.Len(t, want, int(a.number(coldOf2021)))
}
