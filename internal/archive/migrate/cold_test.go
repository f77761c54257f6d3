package migrate_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/backup"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

func TestColdBodiesStayColdAfterAnUpgrade(t *testing.T) {
	a := migrate.NewOldArchive(t, testenv.PrivateClickHouse(t, engine.Options{Config: fmt.Sprintf(`<storage_configuration>
		<disks><cold><path>%s/</path></cold></disks>
		<policies><tiered><volumes>
			<default><disk>default</disk></default>
			<old><disk>cold</disk></old>
		</volumes><move_factor>0</move_factor></tiered></policies></storage_configuration>`, t.TempDir())}).URL())
	since2023 := time.Since(time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC))
	require.NoError(t, backup.MoveWhenOld(t.Context(), a.Archive, "tiered", uint(since2023.Hours()/24)))
	want := a.FillYears()
	const coldOf2021 = "SELECT count() FROM bodies WHERE (_disk_name = 'cold') = (toYear(sent_at) = 2021)"
	require.Len(t, want, int(a.Number(coldOf2021)))
	require.NoError(t, migrate.Run(t.Context(), a.Archive))
	a.RequireUpgraded(want)
	require.Len(t, want, int(a.Number(coldOf2021)))
}
