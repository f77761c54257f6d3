package replay

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/ledger"
	"wfarchive/internal/progress"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/kafka"
	"wfarchive/internal/stream/relay"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// publishTwo sends a message of Ann's and one of Bob's, and returns Ann's erasure.
func publishTwo(t *testing.T, to stream.Writer) *schema.Decision {
	batch := &schema.Batch{Format: schema.Format}
	for i, sender := range []string{"ann", "bob"} {
		batch.Bodies = append(batch.Bodies, &schema.Body{
			Mid: wildfiretest.NewMid(time.Now().Add(-time.Hour), 1, i), Version: 1, Sender: sender,
			ConvType: wildfire.Group, ConvTarget: "team", SearchableKey: "said by " + sender,
		})
	}
	require.NoError(t, to.Prepare(t.Context()))
	require.NoError(t, to.LeadIngest(t.Context(), func() {}, func(ctx context.Context) error {
		if _, _, err := to.Checkpoint(ctx); err != nil {
			return err
		}
		return to.Publish(ctx, batch)
	}))
	now := time.Now().UnixMilli()
	return &schema.Decision{Id: "ann", Kind: schema.Decision_ERASE, At: now, Until: now, User: "ann"}
}

func TestTailWithNoArchiveObeysTheStreamsLedger(t *testing.T) {
	t.Parallel()
	topic, err := kafka.Connect(testenv.Kafka(t))
	require.NoError(t, err)
	defer topic.Close()
	require.NoError(t, topic.Decide(t.Context(), publishTwo(t, topic)))
	span, err := Open(t.Context(), topic, FromBeginning)
	require.NoError(t, err)
	var printed strings.Builder
	require.NoError(t, span.Tail(t.Context(), nil, nil, false, func(record stream.Record) error { return record.WriteJSON(&printed, false) }))
	require.Contains(t, printed.String(), "said by bob")
	require.NotContains(t, printed.String(), "said by ann")
}

func TestAReplayFromAnOutboxNeedsALedger(t *testing.T) {
	t.Parallel()
	outbox, err := relay.Open("file://" + t.TempDir())
	require.NoError(t, err)
	entries, err := ledger.SavedEntries([]*schema.Decision{publishTwo(t, outbox)})
	require.NoError(t, err)
	saved, err := json.Marshal(entries)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "ledger.json")
	require.NoError(t, os.WriteFile(file, saved, 0o600))
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	span, err := Open(t.Context(), outbox, FromBeginning)
	require.NoError(t, err)
	replay := func(ledgerFile string) error {
		return span.Replay(t.Context(), store, ledgerFile, auditlog.Commands(store), func(progress.Event) {})
	}

	require.ErrorContains(t, replay(""), "--ledger")
	require.NoError(t, replay(file))
	senders, err := clickhouse.One[[]string](t.Context(), store, "SELECT groupArray(sender) FROM bodies")
	require.NoError(t, err)
	require.Equal(t, []string{"bob"}, senders)
}
