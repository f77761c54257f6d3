package removal

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
)

func TestEveryTableIsAStoreOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	a, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	tables, err := clickhouse.Collect(t.Context(), a, clickhouse.Value[string], "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View'")
	require.NoError(t, err)
	listed := slices.Collect(maps.Keys(archive.NotStores))
	for _, s := range archive.Stores {
		listed = append(listed, s.Table)
	}
	require.ElementsMatch(t, tables, listed, "each table belongs in archive.Stores or archive.NotStores")
	require.ElementsMatch(t, slices.Collect(maps.Keys(maps.Collect(stores))), slices.Collect(maps.Keys(byTable)), "each personal store needs its condition")
}
