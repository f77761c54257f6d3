package backup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/schema"
)

// A merge with one cold part lands on the cold volume, so a part that moved
// ahead of its partition would take young messages with it.
func TestYoungBodiesNeverFollowOldOnesToTheColdVolume(t *testing.T) {
	ctx := t.Context()
	server := testenv.PrivateClickHouse(t, engine.Options{Config: fmt.Sprintf(`<storage_configuration>
		<disks><cold><path>%s/</path></cold></disks>
		<policies><tiered><volumes>
			<default><disk>default</disk></default>
			<old><disk>cold</disk></old>
		</volumes><move_factor>0</move_factor></tiered></policies></storage_configuration>`, t.TempDir())})
	a, err := migrate.Open(ctx, server.URL())
	require.NoError(t, err)
	defer a.Close()

	year := time.Now().Year() - 2
	day := func(year int, month time.Month, day int) time.Time {
		return time.Date(year, month, day, 12, 0, 0, 0, time.UTC)
	}
	store := func(sent time.Time, target string) {
		body := &schema.Body{Mid: schema.FirstMid(sent), Version: 1, Sender: "alice", ConvTarget: target, ContentType: 1, Data: []byte("text")}
		require.NoError(t, a.Write(ctx, &schema.Batch{Bodies: []*schema.Body{body}}))
	}
	coldDays := func() (days []string) {
		require.NoError(t, a.Exec(ctx, "OPTIMIZE TABLE bodies FINAL"))
		require.NoError(t, a.QueryRow(ctx,
			"SELECT arraySort(groupArray(toString(toDate(sent_at)))) FROM bodies WHERE _disk_name = 'cold'").Scan(&days))
		return days
	}
	moveUpTo := func(last time.Time) {
		require.NoError(t, backup.MoveWhenOld(ctx, a, "tiered", uint(time.Since(last).Hours()/24)))
		require.NoError(t, a.Mutate(ctx, "bodies", "MATERIALIZE TTL"))
	}

	moveUpTo(day(year, time.July, 1))
	store(day(year-1, time.December, 31), "alice|bob")
	store(day(year, time.February, 1), "alice|bob")
	store(day(year, time.November, 1), "alice|bob")
	store(day(year-1, time.March, 1), "")
	store(time.Now(), "")
	store(day(2140, time.January, 1), "alice|bob")
	require.Equal(t, []string{fmt.Sprint(year-1, "-12-31")}, coldDays())

	moveUpTo(day(year+1, time.January, 3))
	require.Equal(t, []string{fmt.Sprint(year-1, "-12-31"), fmt.Sprint(year, "-02-01"), fmt.Sprint(year, "-11-01")}, coldDays())

	require.NoError(t, backup.MoveWhenOld(ctx, a, "tiered", 36_500))
	store(day(year+1, time.January, 1), "alice|bob")
	store(day(2045, time.January, 1), "alice|bob")
	store(day(2100, time.January, 1), "alice|bob")
	require.Len(t, coldDays(), 3, "a day past ClickHouse's last must not wrap round")
}
