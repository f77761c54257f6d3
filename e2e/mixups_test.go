package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
)

const acceptSource = "wfarchive source accept"

// twoSites have one message each, from the same user, and share nothing.
func twoSites(t *testing.T, source func(testing.TB) string, settings ...string) (ours, theirs *site) {
	ours, theirs = newSite(t, source(t), sim.Options{}, settings...), newSite(t, source(t), sim.Options{}, settings...)
	ours.say("admin", "alice", "ours")
	theirs.say("admin", "bob", "theirs")
	return ours, theirs
}

func (s *site) sharing(setting string, with *site) *site {
	return s.with(setting, with.Settings[setting])
}

func (s *site) awaitOtherSite(node rig.Node, stages ...string) {
	s.t.Helper()
	for _, stage := range stages {
		s.eventually(func() error {
			if _, reason, err := node.Stage(s.t.Context(), stage); !containsAll(reason, acceptSource) {
				return fmt.Errorf("%s has not halted at another site: %s: %w", stage, reason, err)
			}
			return nil
		})
	}
}

func (s *site) awaitText(count uint64, text string) {
	s.t.Helper()
	s.awaitCount(count, "SELECT uniqExact(mid) FROM bodies WHERE searchable_key = ?", text)
}

func TestAnotherDatabaseHaltsEverythingUntilTheMoveIsAccepted(t *testing.T) {
	test := func(t *testing.T, source func(testing.TB) string, settings ...string) {
		t.Parallel()
		ours, theirs := twoSites(t, source, settings...)
		node := ours.start("run")
		ours.awaitCaughtUp()
		require.NoError(t, node.Stop())

		mistaken := ours.sharing("SOURCE_URL", theirs)
		wrong := mistaken.start("run")
		mistaken.awaitOtherSite(wrong, "ingest")
		ours.say("admin", "alice", "meanwhile")
		for _, command := range [][]string{{"verify"}, {"verify", "--repair"}, {"release", "--before", "2020-01-01"}} {
			require.Contains(t, mistaken.run(2, command...).Stderr, acceptSource)
		}
		require.Contains(t, mistaken.run(1, "doctor").Stdout, acceptSource)
		require.NoError(t, wrong.Stop())

		require.NoError(t, node.Restart(t.Context()))
		ours.awaitText(1, "meanwhile")
		ours.awaitText(0, "theirs")
		require.NoError(t, node.Stop())

		require.NoError(t, wrong.Restart(t.Context()))
		mistaken.run(0, "source", "accept")
		theirs.say("admin", "bob", "theirs")
		ours.awaitText(2, "theirs")
		mistaken.run(0, "verify")
		require.Contains(t, ours.run(2, "verify").Stderr, acceptSource)
	}
	t.Run("mysql to Kafka", func(t *testing.T) { test(t, testenv.MySQL) })
	t.Run("mongo with no stream", func(t *testing.T) { test(t, testenv.Mongo, "STREAM_URL", "") })
}

func TestTwoSitesCannotShareATopicOrAnArchive(t *testing.T) {
	t.Parallel()
	ours, theirs := twoSites(t, testenv.MySQL)
	node := ours.start("run")
	ours.awaitCaughtUp()

	oneTopic := theirs.sharing("STREAM_URL", ours)
	intruder := oneTopic.start("run")
	oneTopic.awaitOtherSite(intruder, "ingest", "sink")
	require.NoError(t, node.Stop())
	require.NoError(t, node.Restart(t.Context()))
	ours.say("admin", "alice", "after a restart")
	ours.awaitText(1, "after a restart")
	oneTopic.awaitCount(0, "SELECT count() FROM bodies")
	require.NoError(t, intruder.Stop())

	oneArchive := theirs.sharing("CLICKHOUSE_URL", ours)
	for _, s := range []*site{oneArchive, oneArchive.with("STREAM_URL", "")} {
		intruder = s.start("run")
		s.awaitOtherSite(intruder, "ingest")
		require.NoError(t, intruder.Stop())
	}

	// An ingest that cannot see the archive fills its topic, so the sink must refuse, and keep its ledger apart.
	theirs.run(0, "hold", "add", "--user", "id:admin", "--reason", "their case")
	theirs.with("CLICKHOUSE_URL", "").start("ingest")
	theirs.start("sink")
	theirs.awaitCaughtUp()
	oneArchive.awaitOtherSite(oneArchive.start("sink"), "sink")
	require.Contains(t, oneArchive.run(2, "replay", "--from", "beginning").Stderr, acceptSource)
	require.Contains(t, oneArchive.run(2, "erase", "--user", "admin", "--yes").Stderr, acceptSource)
	ours.awaitCount(0, "SELECT count() FROM ledger")
	ours.awaitText(0, "theirs")
}

func TestAnInboxRefusesAnotherSitesFiles(t *testing.T) {
	t.Parallel()
	folder, theirFolder := t.TempDir(), t.TempDir()
	ours, theirs := twoSites(t, testenv.Mongo, "STREAM_URL", "file://"+folder)
	node := ours.start("run")
	ours.awaitCaughtUp()
	require.NoError(t, node.Stop())
	ours.awaitOtherSite(theirs.with("CLICKHOUSE_URL", "").start("ingest"), "ingest")

	sender := theirs.with("CLICKHOUSE_URL", "", "STREAM_URL", "file://"+theirFolder)
	ingest := sender.start("ingest")
	sender.eventually(func() error {
		if outcome, err := sender.Run(t.Context(), "tail", "--from", "beginning", "--follow=false"); !containsAll(outcome.Stdout, "theirs") {
			return fmt.Errorf("not sent yet: %s: %w", outcome, err)
		}
		return nil
	})
	require.NoError(t, ingest.Stop())
	require.NoError(t, os.CopyFS(filepath.Join(folder, "inbox", "ready"), os.DirFS(filepath.Join(theirFolder, "outbox", "ready"))))

	inside := ours.with("SOURCE_URL", "")
	require.Contains(t, inside.run(2, "relay", "accept").Stderr, acceptSource)
	ours.awaitText(0, "theirs")
	inside.run(0, "source", "accept")
	inside.run(0, "relay", "accept")
	inside.start("sink")
	ours.awaitText(1, "theirs")
}
