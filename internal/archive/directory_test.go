package archive_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func TestOnlyAWholeCopyShowsThatARowIsGone(t *testing.T) {
	t.Parallel()
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	groups := func(version uint64, ids ...string) *schema.Batch {
		batch := new(schema.Batch)
		for _, id := range ids {
			batch.Entries = append(batch.Entries, &schema.Entry{Kind: schema.Entry_GROUP, Id: id, Name: "群" + id, Version: version, ChangedAt: 1})
		}
		return batch
	}
	end := &schema.Batch{CopyEnds: []*schema.CopyEnd{{Kind: schema.Entry_GROUP, Version: 20, At: 99, Rows: 2}}}
	after := func(batches ...*schema.Batch) (latest []string) {
		for _, batch := range batches {
			require.NoError(t, store.Write(t.Context(), batch))
		}
		require.NoError(t, store.EachEntry(t.Context(), func(e *schema.Entry) error {
			latest = append(latest, fmt.Sprint(e.Name, e.DeletedAt))
			return nil
		}, archive.LatestEntries, "group"))
		return latest
	}
	require.Equal(t, []string{"群a0", "群b0", "群c0"}, after(groups(10, "a", "b", "c"), groups(20, "b"), end))
	require.Equal(t, []string{"群a0", "群b0", "群c99"}, after(groups(20, "a"), end))
	require.Equal(t, []string{"群a0", "群b0", "群c99"}, after(groups(10, "a", "b", "c"), end))
	require.Equal(t, []string{"群a0", "群b0", "群c0"}, after(groups(30, "c"), end))
}
