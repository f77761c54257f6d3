package migrate

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const releasedVersion = 4

// OldArchive has the first release's tables.
type OldArchive struct {
	*archive.Archive
	t   *testing.T
	url string
}

func NewOldArchive(t *testing.T, url string) *OldArchive {
	t.Helper()
	override(t, &copyRows, 130)
	override(t, &takeoverAfter, time.Second)
	a, err := archive.Connect(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	old := &OldArchive{a, t, url}
	old.migrateOnlyTables(releasedVersion)
	return old
}

func override[T any](t *testing.T, limit *T, value T) {
	usual := *limit
	t.Cleanup(func() { *limit = usual })
	*limit = value
}

func (a *OldArchive) migrateOnlyTables(version int64) {
	a.t.Helper()
	servers := a.inspect()
	agreed, err := servers.agreedLayout()
	require.NoError(a.t, err)
	require.NoError(a.t, servers.migrateServers(a.t.Context(), &agreed, version))
}

func (a *OldArchive) inspect() *Servers {
	a.t.Helper()
	servers, err := InspectServers(a.t.Context(), a.Archive)
	require.NoError(a.t, err)
	return servers
}

func (a *OldArchive) exec(statements ...string) {
	a.t.Helper()
	require.NoError(a.t, a.ExecAll(a.t.Context(), statements...))
}

func (a *OldArchive) Number(query string) (n uint64) {
	a.t.Helper()
	require.NoError(a.t, a.QueryRow(a.t.Context(), query).Scan(&n), query)
	return n
}

// fill gives each message two contents and a delete. The folded text is left for the upgrade to derive:
// that of the key, and that of the payload, which here is a damaged one.
func (a *OldArchive) fill(table string, year int, target string) {
	a.t.Helper()
	a.exec(fmt.Sprintf(`INSERT INTO %s (conv, mid, version, deleted_at, conv_target, sender, content_type, data, searchable_key, digest, stored_at)
		SELECT %d, %d + intDiv(number, 3), number, number %% 3 = 2 AS deleted, '%s', 'alice', 1, if(deleted, '', concat('text ', toString(number))) AS data,
			upper(data), if(deleted, 0, bitOr(xxHash64(data), 1)), 1700000000 + number FROM numbers(240)`,
		table, (&schema.Body{ConvTarget: target}).Conversation().Hash(), schema.FirstMid(time.Date(year, 6, 1, 0, 0, 0, 0, time.UTC)), target))
}

func (a *OldArchive) FillYears() (rows []string) {
	a.t.Helper()
	a.fill("bodies", 2021, "alice|bob")
	a.fill("bodies", 2024, "alice|carol")
	a.fill("bodies", 2024, "")
	return a.rows()
}

func (a *OldArchive) rows() (rows []string) {
	a.t.Helper()
	require.NoError(a.t, a.QueryRow(a.t.Context(),
		"WITH 0 AS edited_at SELECT arraySort(groupArray(toString((conv, digest, stored_at, sent_at, "+archive.BodyFields+")))) FROM bodies FINAL").Scan(&rows))
	return rows
}

func (a *OldArchive) RequireUpgraded(want []string) {
	a.t.Helper()
	require.NotEmpty(a.t, want)
	require.Equal(a.t, want, a.rows())
	require.Zero(a.t, a.Number("SELECT count() FROM bodies WHERE deleted_at = 0 AND folded_key != replaceAll(concat(lower(searchable_key), char(31), data), ' ', '')"))
	all := a.inspect()
	for _, s := range all.servers {
		require.False(a.t, all.needsUpgrade(s), "%+v", s)
	}
}

// interruptAgainAndAgain gives each try a little longer, until one ends.
func (a *OldArchive) interruptAgainAndAgain(whole []string) {
	a.t.Helper()
	for limit := 10 * time.Millisecond; ; limit += limit / 4 {
		ctx, cancel := context.WithTimeout(a.t.Context(), limit)
		err := Run(ctx, a.Archive)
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
	a := NewOldArchive(t, testenv.ClickHouse(t))
	a.FillYears()
	a.exec("DELETE FROM bodies WHERE version = 7")
	want := a.rows()
	a.interruptAgainAndAgain(want)
	a.RequireUpgraded(want)
}

func TestAnUpgradeGoesOnInsideAPart(t *testing.T) {
	ctx := t.Context()
	a := NewOldArchive(t, testenv.ClickHouse(t))
	want := a.FillYears()
	a.migrateOnlyTables(newBodiesVersion)
	servers := a.inspect()
	require.NoError(t, servers.eachUpgrade(ctx, (*upgrade).setAside))
	a.exec("SYSTEM STOP MERGES " + newBodies)
	require.NoError(t, servers.eachUpgrade(ctx, func(u *upgrade, ctx context.Context) error {
		_, err := (&copyRun{upgrade: u}).step(ctx)
		return err
	}))
	require.Equal(t, copyRows, a.Number("SELECT count() FROM "+newBodies))
	_, _, err := Inspect(ctx, a.Archive)
	require.ErrorContains(t, err, "has not finished", "a backup would lack rows")

	require.NoError(t, Run(ctx, a.Archive))
	a.RequireUpgraded(want)
	require.Len(t, want, int(a.Number("SELECT count() FROM bodies")), "rows were copied twice")
}

func TestRolesThatStartTogetherUpgradeOnce(t *testing.T) {
	a := NewOldArchive(t, testenv.ClickHouse(t))
	want := a.FillYears()
	startTogether(t, a.url)
	a.RequireUpgraded(want)

	// The slowest role runs the migration after the others are done.
	a.exec(fmt.Sprint("ALTER TABLE migrations DELETE WHERE version_id >= ", newBodiesVersion, " SETTINGS mutations_sync = 1"))
	a.migrateOnlyTables(newBodiesVersion)
	require.NoError(t, Run(t.Context(), a.Archive))
	a.RequireUpgraded(want)

	startTogether(t, testenv.ClickHouse(t))
}

func TestALateInsertOfTheOldReleaseIsKept(t *testing.T) {
	a := NewOldArchive(t, testenv.ClickHouse(t))
	require.NoError(t, Run(t.Context(), a.Archive))
	a.fill(oldBodies, 2024, "alice|bob")
	require.NoError(t, Run(t.Context(), a.Archive))
	require.Len(t, a.rows(), 240)
	wanted, err := a.RemovalWanted(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, wanted, "an erasure may have passed these rows by")
}

func TestAnUpgradeWithNoRoomChangesNothing(t *testing.T) {
	a := NewOldArchive(t, testenv.ClickHouse(t))
	want := a.FillYears()
	override(t, &spareBytes, 1<<60)
	err := Run(t.Context(), a.Archive)
	require.True(t, fault.IsHalt(err))
	require.ErrorContains(t, err, "MiB free")
	require.EqualValues(t, releasedVersion, a.Number("SELECT toUInt64(max(version_id)) FROM migrations"))
	require.Equal(t, want, a.rows())
}

func TestAnUpgradeLeavesEachRowOnItsShard(t *testing.T) {
	a := NewOldArchive(t, testenv.PrivateCluster(t)[0].URL()+"?cluster=pair")
	want := a.FillYears()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_ = Run(ctx, a.Archive)
	startTogether(t, a.url)
	a.RequireUpgraded(want)
	require.EqualValues(t, 2, a.Number("SELECT uniqExact(_shard_num) FROM bodies"))
	require.Zero(t, a.Number("SELECT count() FROM bodies WHERE _shard_num != intHash64(mid) % 2 + 1"))
	require.NoError(t, a.EachShard(t.Context(), func(conn *clickhouse.Client) error {
		return conn.Exec(t.Context(), "SELECT * FROM message_archive FORMAT Null")
	}))
}
