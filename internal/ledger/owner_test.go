package ledger_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/relay"
	"wfarchive/schema"
)

func newArchive(t *testing.T, holdOn string) *archive.Archive {
	a, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	require.NoError(t, a.Record(t.Context(), &schema.Decision{Id: holdOn, At: 1, Kind: schema.Decision_HOLD, User: holdOn}))
	return a
}

func TestNoCopyTakesOverAStreamThatHasNoOwner(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "inbox"), 0o700))
	inbox, err := relay.Open("file://" + dir)
	require.NoError(t, err)
	streamedAfter := func(archives ...*archive.Archive) (ids []string) {
		for _, a := range archives {
			require.NoError(t, ledger.Sync(t.Context(), a, inbox))
		}
		decisions, err := inbox.Decisions(t.Context())
		require.NoError(t, err)
		for _, decision := range decisions {
			ids = append(ids, decision.Id)
		}
		return ids
	}
	first, second, restored := newArchive(t, "first"), newArchive(t, "second"), newArchive(t, "restored")
	require.NoError(t, ledger.MarkCopy(t.Context(), restored))
	require.Empty(t, streamedAfter(restored))

	// The first release's streams have decisions and no owner.
	require.NoError(t, inbox.Decide(t.Context(), &schema.Decision{Id: "first", At: 1, Kind: schema.Decision_HOLD, User: "first"}))
	require.Equal(t, []string{"first"}, streamedAfter(second, second, first, second))

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "inbox", "ledger")))
	require.Empty(t, streamedAfter(second, restored))
	require.Equal(t, []string{"first"}, streamedAfter(first))

	require.NoError(t, ledger.Service{Archive: second, Stream: streamOf(inbox, nil)}.Promote(t.Context(), true, func(progress.Event) {}))
	require.Equal(t, []string{"first", "second"}, streamedAfter(second, first))
	demoted, err := ledger.IsCopy(t.Context(), first)
	require.NoError(t, err)
	require.True(t, demoted)
}

func streamOf(opened stream.Reader, err error) *ledger.Stream {
	return &ledger.Stream{Open: func(context.Context) (stream.Reader, error) { return opened, err }}
}
