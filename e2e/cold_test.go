package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/serverurl"
)

const (
	// The bodies of the year before last are at least a year old.
	oldBodies  = "toYear(sent_at) = toYear(now()) - 2"
	hotOldPart = "SELECT count() FROM bodies WHERE " + oldBodies + " AND _disk_name != 'cold'"
)

// loadYears writes history in each of the last three years, and one message today.
func loadYears(s *site) {
	s.t.Helper()
	now := time.Now()
	require.NoError(s.t, s.sim.Load(s.t.Context(), sim.Workload{Seed: 1, Users: 10, Rows: 1500}, now.AddDate(-3, 0, 0), now.AddDate(0, -1, 0)))
	s.say("ann", "ben", "sent today")
}

// awaitMoved waits until old bodies are on the cold disk, and checks that nothing else is.
func awaitMoved(s *site) {
	s.t.Helper()
	s.awaitCaughtUp()
	s.awaitCount(1, "SELECT toUInt64(count() > 0) FROM bodies WHERE "+oldBodies)
	s.awaitCount(0, hotOldPart)
	s.awaitCount(0, "SELECT count() FROM bodies WHERE _disk_name = 'cold' AND sent_at > now() - INTERVAL 299 DAY")
	s.awaitCount(0, "SELECT count() FROM system.parts WHERE disk_name = 'cold' AND table != 'bodies'")
}

// documentedPolicy is the one that the manual gives operators to copy.
func documentedPolicy(t *testing.T) []byte {
	t.Helper()
	page, err := os.ReadFile("../docs/cold-storage.md")
	require.NoError(t, err)
	policy := regexp.MustCompile(`(?s)<policies>.*</policies>`).Find(page)
	require.NotEmpty(t, policy)
	return policy
}

func TestOldBodiesMoveToS3AndStayReadable(t *testing.T) {
	t.Parallel()
	s3 := testenv.PrivateS3(t)

	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		hot := embeddedSite(t, "COLD_AFTER_DAYS", "300")
		loadYears(hot)
		node := hot.start("run")
		hot.inspected().awaitCaughtUp()
		require.NoError(t, node.Stop())

		refuseWrongKey := func() {
			refused := hot.with("COLD_URL", strings.Replace(s3.URL(), stack.Password, "wrong-secret", 1)).run(2, "run")
			require.Contains(t, refused.Stderr, "WFARCHIVE_COLD_URL")
			require.NotContains(t, refused.Stderr, "wrong-secret")
		}
		refuseWrongKey()

		s := hot.with("COLD_URL", s3.URL())
		node = s.start("run")
		awaitMoved(s.inspected())
		s.awaitViews(node)
		const rules = "SELECT count() FROM system.mutations WHERE command LIKE '%TTL%'"
		s.inspected().awaitCount(1, rules)

		require.NoError(t, node.Stop())
		refuseWrongKey()
		require.Contains(t, hot.run(2, "run").Stderr, "set WFARCHIVE_COLD_URL")
		require.Contains(t, hot.with("COLD_URL", strings.Replace(s3.URL(), "/archive", "/other", 1)).run(2, "run").Stderr, "set WFARCHIVE_COLD_URL")
		require.NoError(t, node.Restart(t.Context()))
		s.inspected().awaitCount(1, rules)
		s.run(0, "verify")

		backup := t.TempDir()
		s.run(0, "backup", backup)
		restored := s.with("DATA_DIR", t.TempDir(), "COLD_URL", "")
		restored.run(0, "restore", backup)
		again := restored.start("run", "--backfill=false")
		restored.awaitViews(again)
		require.NoError(t, again.Stop())

		store, err := migrate.Open(t.Context(), s.inspected().Settings["CLICKHOUSE_URL"])
		require.NoError(t, err)
		defer store.Close()
		require.NoError(t, store.Mutate(t.Context(), "bodies", "DELETE WHERE sender = ?", sim.UserID(0)))
		s.inspected().awaitCount(0, "SELECT count() FROM bodies WHERE sender = ?", sim.UserID(0))
		awaitMoved(s.inspected())
		require.NotContains(t, node.Log(), stack.Password)
	})

	t.Run("server", func(t *testing.T) {
		t.Parallel()
		bucket, err := serverurl.ParseBucket(strings.Replace(s3.URL(), "/archive", "/server", 1))
		require.NoError(t, err)
		keys := fmt.Sprintf("<region>%s</region><access_key_id>%s</access_key_id><secret_access_key>%s</secret_access_key>",
			bucket.Region, bucket.Key, bucket.Secret)
		server := testenv.PrivateClickHouse(t, engine.Options{Config: fmt.Sprintf(`<storage_configuration>
			<disks>
				<cold><type>s3</type><endpoint>%[1]scold/</endpoint>%[2]s</cold>
				<safe><type>s3_plain</type><endpoint>%[1]ssafe/</endpoint>%[2]s</safe>
			</disks>%[3]s</storage_configuration>
			<backups><allowed_disk>safe</allowed_disk></backups>`, bucket.Endpoint, keys, documentedPolicy(t))})
		s := embeddedSite(t, "CLICKHOUSE_URL", server.URL(), "COLD_URL", "policy://tiered", "COLD_AFTER_DAYS", "300")
		require.Contains(t, s.with("COLD_URL", "policy://absent").run(2, "run").Stderr, "there is no storage policy absent")
		refused := s.with("COLD_URL", s3.URL()).run(2, "run").Stderr
		require.Contains(t, refused, "policy://NAME")
		require.NotContains(t, refused, stack.Password)

		loadYears(s)
		node := s.start("run")
		awaitMoved(s)
		s.awaitViews(node)

		require.Contains(t, s.run(2, "backup", "disk://cold/first").Stderr, "backups.allowed_disk")
		s.run(0, "backup", "disk://safe/first")
		restored := s.with("CLICKHOUSE_URL", server.URL()+"_restored")
		restored.run(0, "restore", "disk://safe/first", "--no-later-decisions")
		restored.awaitViews(restored.start("query"))
	})
}
