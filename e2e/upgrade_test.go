package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

// killRunWhen starts all roles, and kills them with their engine once a condition holds.
func (s *site) killRunWhen(condition string) {
	s.t.Helper()
	ctx, kill := context.WithCancel(s.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = s.Run(ctx, "run")
	}()
	holds := func() bool {
		url, err := engine.URL(s.Settings["DATA_DIR"])
		if err != nil {
			return false
		}
		store, err := archive.Connect(url)
		require.NoError(s.t, err)
		defer store.Close()
		var met bool
		return store.QueryRow(ctx, "SELECT toBool("+condition+")").Scan(&met) == nil && met
	}
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), condition)
	}
	kill()
	<-ended
	s.eventually(func() error {
		if _, err := engine.URL(s.Settings["DATA_DIR"]); err == nil {
			return engine.ErrLocked
		}
		return nil
	})
}

func TestAKilledUpgradeOfTheReleasedArchiveGoesOn(t *testing.T) {
	t.Parallel()
	s := releasedSite(t, testenv.MySQL(t), "CLICKHOUSE_URL", "", "STREAM_URL", "", "DATA_DIR", unpackReleased(t, "archive"))
	s.killRunWhen("(SELECT count() FROM old_bodies) >= 0")
	s.killRunWhen("(SELECT count() FROM old_bodies WHERE conv = 0) = 0")
	s.awaitShownAsReleased(s.resumeReleased(), "archive")
}

func TestTheReleasedBackupIsUpgradedOnACluster(t *testing.T) {
	t.Parallel()
	shards := testenv.PrivateCluster(t)
	s := releasedSite(t, testenv.MySQL(t), "CLICKHOUSE_URL", shards[0].URL()+pair)
	s.restoreReleased()
	s.awaitShownAsReleased(s.resumeReleased(), "backup")
	requireSpread(s, shards)
	s.awaitCount(1, "SELECT count() FROM message_archive WHERE user_id = 'bob' AND searchable_key = 'final plan'")
}
