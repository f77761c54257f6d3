package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

func open(t *testing.T, url string) *archive.Archive {
	t.Helper()
	a, err := migrate.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	return a
}

func exec(t *testing.T, conn driver.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		require.NoError(t, conn.Exec(t.Context(), statement), statement)
	}
}

func text(t *testing.T, conn driver.Conn, query string) (value string) {
	t.Helper()
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT toString(("+query+"))").Scan(&value), query)
	return value
}

func addBody(t *testing.T, conn driver.Conn, table string) {
	t.Helper()
	mid := schema.FirstMid(time.Date(2021, 6, 1, 0, 0, 0, 0, time.UTC))
	require.NoError(t, conn.Exec(t.Context(), "INSERT INTO "+table+" (conv, mid) VALUES (rand(), ?)", mid))
}

// leaveCopy puts a copy of a part where a server's start puts a broken one.
func leaveCopy(t *testing.T, conn driver.Conn, table, part string) {
	t.Helper()
	folder := text(t, conn, "SELECT data_paths[1] FROM system.tables WHERE database = currentDatabase() AND name = '"+table+"'")
	require.NoError(t, os.CopyFS(filepath.Join(folder, "detached", "broken-on-start_"+part), os.DirFS(filepath.Join(folder, part))))
}

const countDetached = "SELECT count() FROM system.detached_parts WHERE database = currentDatabase()"

func TestDamageOnAnyShardStandsUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	servers := testenv.PrivateCluster(t)
	a := open(t, servers[0].URL()+"?cluster=pair")
	second := testenv.OpenClickHouse(t, servers[1].URL())
	require.NoError(t, RefuseIfDamaged(t.Context(), a))
	outlooks, err := Outlooks(t.Context(), a)
	require.NoError(t, err)
	require.Len(t, outlooks, 2)
	require.Equal(t, servers[1].Addr(), outlooks[1].Server)

	addBody(t, second, "bodies_local")
	exec(t, second, "ALTER TABLE bodies_local DETACH PARTITION 2021")
	err = RefuseIfDamaged(t.Context(), a)
	require.ErrorIs(t, err, ErrDamaged)
	require.ErrorContains(t, err, "rows of bodies dated from 2021-01-01 to 2021-12-31")

	require.NoError(t, review(t.Context(), a, time.Now()))
	found, err := FindDamage(t.Context(), a)
	require.NoError(t, err)
	require.Len(t, found, 1)
	require.Equal(t, servers[1].Addr(), found[0].Server)
	require.Equal(t, "1", text(t, second, countDetached))

	require.NoError(t, Accept(t.Context(), a, found))
	require.Equal(t, "0", text(t, second, countDetached))
	require.NoError(t, RefuseIfDamaged(t.Context(), a))
}

func TestPartsOfNoUseAreDeletedWithNoAlarm(t *testing.T) {
	t.Parallel()
	a := open(t, testenv.ClickHouse(t))
	addBody(t, a.Conn, "bodies")
	addBody(t, a.Conn, "bodies")
	exec(t, a.Conn, "OPTIMIZE TABLE bodies FINAL", "INSERT INTO changes (convs) VALUES ([1])", "ALTER TABLE changes DETACH PARTITION ALL")
	leaveCopy(t, a.Conn, "bodies", text(t, a.Conn, "SELECT max(_part) FROM bodies"))
	require.Equal(t, "2", text(t, a.Conn, countDetached))
	require.NoError(t, RefuseIfDamaged(t.Context(), a))
	require.NoError(t, review(t.Context(), a, time.Now()))
	require.Equal(t, "0", text(t, a.Conn, countDetached))
}

func TestALaterMergeDoesNotHideDamageNorDoesDeletingIt(t *testing.T) {
	t.Parallel()
	a := open(t, testenv.ClickHouse(t))
	exec(t, a.Conn, "SYSTEM STOP MERGES bodies")
	for range 3 {
		addBody(t, a.Conn, "bodies")
	}
	middle := text(t, a.Conn, "SELECT arraySort(groupArray(_part))[2] FROM bodies")
	exec(t, a.Conn, "ALTER TABLE bodies DETACH PART '"+middle+"'", "SYSTEM START MERGES bodies")
	path := text(t, a.Conn, "SELECT path FROM system.detached_parts WHERE database = currentDatabase()")
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Minute)))
	exec(t, a.Conn, "OPTIMIZE TABLE bodies FINAL")
	require.ErrorIs(t, RefuseIfDamaged(t.Context(), a), ErrDamaged)

	now := time.Now()
	require.NoError(t, review(t.Context(), a, now))
	require.NoError(t, os.Chtimes(path, time.Time{}, now.Add(time.Minute)))
	require.NoError(t, review(t.Context(), a, now.Add(salvageTime+time.Hour)))
	require.DirExists(t, path, "nothing has been removed from this archive")

	require.NoError(t, a.SetState(t.Context(), "last_removal", []byte("some")))
	require.NoError(t, review(t.Context(), a, now.Add(salvageTime-time.Hour)))
	require.DirExists(t, path)
	require.NoError(t, review(t.Context(), a, now.Add(salvageTime+time.Hour)))
	require.NoDirExists(t, path)
	require.ErrorIs(t, RefuseIfDamaged(t.Context(), a), ErrDamaged)
}

func TestAFullDiskPausesMergesButNotRewrites(t *testing.T) {
	t.Parallel()
	url := testenv.ClickHouse(t)
	full, roomy := open(t, url), open(t, url)
	full.FixReserve(1 << 60)
	roomy.FixReserve(1)
	const definition = "SELECT engine_full FROM system.tables WHERE database = currentDatabase() AND name = 'bodies'"
	require.NoError(t, pauseMerges(t.Context(), full, []archive.Space{{Free: 0, Reserve: 1}}))
	require.NotContains(t, text(t, full.Conn, definition), mergeLimit, "there is no room to write it")

	require.NoError(t, SpaceJob(full).Run(t.Context()))
	for range 3 {
		addBody(t, full.Conn, "bodies")
	}
	const merge = "OPTIMIZE TABLE bodies SETTINGS optimize_throw_if_noop = 1"
	require.Error(t, full.Exec(t.Context(), merge))
	require.NoError(t, full.Mutate(t.Context(), "bodies", "UPDATE sender = '' WHERE true"))

	require.NoError(t, SpaceJob(roomy).Run(t.Context()))
	require.NotContains(t, text(t, roomy.Conn, definition), mergeLimit)
}

func TestTheOutlookWarnsWellBeforeItFails(t *testing.T) {
	t.Parallel()
	const gb = 1_000_000_000
	a, now := open(t, testenv.ClickHouse(t)), time.Now()
	withFree := func(free int64) archive.Space {
		return archive.Space{Total: 1000 * gb, Free: free * gb, Reserve: 10 * gb}
	}
	// The disk lost 50 GB a day a fortnight ago, and has lost 10 GB a day since.
	for _, past := range [][2]int64{{14, 950}, {13, 900}, {6, 560}, {3, 530}, {1, 510}} {
		require.NoError(t, noteSpace(t.Context(), a, []archive.Space{withFree(past[1])}, now.Add(-time.Duration(past[0])*day)))
	}
	history, err := archive.LoadState[[]sample](t.Context(), a, historyKey)
	require.NoError(t, err)
	outlook := func(s archive.Space, history []sample) Outlook {
		return Outlook{Space: s, DaysLeft: daysLeft(s, history, now)}
	}

	require.InDelta(t, 49, *outlook(withFree(500), history).DaysLeft, 0.1)
	require.Nil(t, outlook(withFree(500), history).Trouble())
	require.Nil(t, outlook(withFree(600), history).DaysLeft)
	require.Contains(t, outlook(withFree(440), history).Trouble().Message, "in about 22 days")
	require.Equal(t, fault.DiskLow, outlook(withFree(55), nil).Trouble().Code)
	require.Equal(t, fault.SeverityFailure, outlook(withFree(10), nil).Trouble().Severity)
}

func TestTheGrantsThatDoctorPrintsAreEnough(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateClickHouse(t, engine.Options{})
	owner := open(t, server.URL())
	addBody(t, owner.Conn, "bodies")
	exec(t, owner.Conn, "ALTER TABLE bodies DETACH PARTITION 2021")
	connectWith := func(grant string) *archive.Archive {
		users := filepath.Join(server.Dir(), "clickhouse", "users.d")
		require.NoError(t, os.MkdirAll(users, 0o700))
		account := fmt.Sprintf("<clickhouse><users><limited><password>secret</password><grants><query>%s</query></grants></limited></users></clickhouse>", grant)
		require.NoError(t, os.WriteFile(filepath.Join(users, "limited.xml"), []byte(account), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(users, "..", "config.d", "strict.xml"), []byte("<clickhouse><access_control_improvements>"+
			"<select_from_system_db_requires_grant>true</select_from_system_db_requires_grant></access_control_improvements></clickhouse>"), 0o600))
		server.Kill()
		require.NoError(t, server.Restart(t.Context()))
		a, err := archive.Connect("clickhouse://limited:secret@" + server.Addr() + "/" + engine.Database)
		require.NoError(t, err)
		t.Cleanup(func() { _ = a.Close() })
		return a
	}

	a := connectWith("GRANT ALL ON " + engine.Database + ".*")
	require.ErrorContains(t, RefuseIfDamaged(t.Context(), a), "cannot tell")
	_, _, err := migrate.Inspect(t.Context(), a)
	halt, ok := errors.AsType[*fault.Halt](err)
	require.True(t, ok, "%v", err)

	a = connectWith(strings.TrimSuffix(halt.Remedy, " TO `limited`"))
	a.FixReserve(1 << 60)
	require.NoError(t, SpaceJob(a).Run(t.Context()))
	found, err := FindDamage(t.Context(), a)
	require.NoError(t, err)
	require.Len(t, found, 1)
	require.NoError(t, Accept(t.Context(), a, found))
}
