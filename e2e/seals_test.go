package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/mediastore"
	"wfarchive/internal/seal"
)

func TestTamperingIsNamedKeptOutOfExportsAndRepaired(t *testing.T) {
	t.Parallel()
	from, out := startMediaStore(t), t.TempDir()
	s := embeddedSite(t, "SEAL_KEY", "", "MEDIA_FROM", from.Prefix(), "BACKUP_URL", "file://"+t.TempDir())
	var pictures []int64
	for i := range uint64(2) {
		content := sim.Content{ContentType: 3, MediaURL: from.Upload(mediastore.Image, fmt.Sprint(i, ".png"), mediastore.Picture(i))}
		pictures = append(pictures, s.send(sim.Message{From: "ann", Target: "ben", Content: content}))
	}
	altered, dropped := s.say("ann", "ben", "pay 100"), s.say("ben", "ann", "agreed")
	s.say("cy", "ben", "to be erased")
	node := s.start("run")
	inside := s.inspected()
	inside.awaitCaughtUp()
	s.awaitFiles()
	s.run(0, "backup")
	late := s.say("ann", "ben", "sent since the backup")
	inside.awaitCaughtUp()
	s.run(0, "erase", "--user", "cy", "--yes")
	require.Contains(t, s.run(0, "check").Stdout, "2 files")
	require.Contains(t, inside.with("DATA_DIR", t.TempDir()).run(2, "hold", "add", "--user", "ann").Stderr, "WFARCHIVE_SEAL_KEY")

	fileOf := func(mid int64) string {
		var hash string
		require.NoError(t, inside.clickhouse().QueryRow(t.Context(), "SELECT lower(hex(sha256)) FROM message_files FINAL WHERE mid = ?", mid).Scan(&hash))
		return filepath.Join(s.Settings["DATA_DIR"], "media", "sha256", hash[:2], hash)
	}
	changed, lost := fileOf(pictures[0]), fileOf(pictures[1])
	stray := changed[:len(changed)-8] + "00000000"
	require.NoError(t, os.WriteFile(changed, []byte("forged"), 0o600))
	require.NoError(t, os.WriteFile(stray, []byte("forged"), 0o600))
	require.NoError(t, os.Remove(lost))
	inside.exec(
		fmt.Sprintf("ALTER TABLE bodies UPDATE sender = 'eve' WHERE mid = %d SETTINGS mutations_sync = 2", altered),
		fmt.Sprintf("ALTER TABLE bodies DELETE WHERE mid = %d SETTINGS mutations_sync = 2", dropped),
		fmt.Sprintf("ALTER TABLE timelines DELETE WHERE mid = %d SETTINGS mutations_sync = 2", late))
	require.Contains(t, s.run(1, "export", "--no-files", "--out", out).Stderr, "nothing was exported")
	left, err := os.ReadDir(out)
	require.NoError(t, err)
	require.Empty(t, left)

	found := s.run(1, "check").Stdout
	for _, line := range []string{
		fmt.Sprint("altered: message ", altered), fmt.Sprint("missing: message ", dropped), fmt.Sprint("missing: recipients of message ", late),
		fmt.Sprint("altered: file ", filepath.Base(changed), " of message ", pictures[0]),
		fmt.Sprint("missing: file ", filepath.Base(lost), " of message ", pictures[1]),
		"added: file " + filepath.Base(stray), "3 missing, 2 altered, 1 added",
	} {
		require.Contains(t, found, line)
	}
	require.Contains(t, s.run(1, "status").Stdout, "differs from its seals")
	require.Contains(t, s.run(1, "check", "--repair").Stdout, "Repaired 5 of them")
	s.run(0, "check", "--repair", "--discard")
	inside.awaitCount(0, "SELECT count() FROM bodies WHERE sender IN ('cy', 'eve')")

	require.Contains(t, s.run(0, "export", "--out", out).Stdout, "Exported 5 messages")
	var status seal.Status
	require.NoError(t, json.Unmarshal([]byte(s.run(0, "seals", "--json").Stdout), &status))
	require.Empty(t, status.Checked.Open)
	require.NoError(t, node.Stop())
	require.NoError(t, os.RemoveAll(s.Settings["DATA_DIR"]))

	require.Contains(t, s.run(0, "check-export", out, "--public-key", strings.ToUpper(status.PublicKey)).Stdout, "genuine: 5 messages and 2 files")
	require.Contains(t, s.run(1, "check-export", out, "--public-key", strings.Repeat("a", 64)).Stderr, "another key")
	require.NoError(t, os.WriteFile(filepath.Join(out, "messages-00001.jsonl"), []byte("{}\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(out, "more.jsonl"), nil, 0o600))
	require.NoError(t, os.Remove(filepath.Join(out, "files", filepath.Base(lost)+".png")))
	require.Equal(t, "altered: \"messages-00001.jsonl\"\nadded: \"more.jsonl\"\nmissing: \"files/"+filepath.Base(lost)+".png\"\n",
		s.run(1, "check-export", out, "--public-key", status.PublicKey).Stdout)
}
