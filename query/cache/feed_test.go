package cache

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
)

// A writer that fails between the ledger and its announcement finds nothing left to do when it tries again.
func TestAViewLearnsOfWhatWasNeverAnnounced(t *testing.T) {
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	feed := Follow(t.Context(), store)
	for statement, known := range map[string]func(*View) bool{
		`INSERT INTO ledger VALUES ('a', '{"id": "a", "kind": "ERASE", "user": "ann"}')`: func(v *View) bool { return v.Rules.Removals(time.Now()).Count == 1 },
		"INSERT INTO purges (first_version, last_version) VALUES (5, 9)":                 func(v *View) bool { return v.Rules.Purged(7) },
	} {
		require.NoError(t, store.Exec(t.Context(), statement))
		require.Eventually(t, func() bool {
			view := feed.Current()
			return view != nil && known(view)
		}, 20*time.Second, pollInterval, statement)
	}
}
