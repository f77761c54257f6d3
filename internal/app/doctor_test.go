package app

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/config"
	"wfarchive/internal/fault"
)

func TestDoctorFindsTheSettingsThatStopAStart(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for want, settings := range map[string][]string{
		"TLS needs":          {"--tls-cert", absent, "--tls-key", absent},
		"admin_tokens":       {"--admin-tokens", "ann:hunter2"},
		"CORS origin":        {"--cors-origins", "*"},
		"watch_words":        {"--watch-words", absent},
		"holds no word":      {"--watch-words", os.DevNull},
		"watch_webhook must": {"--watch-webhook", "hunter2@host/hook"},
		"BACKUP_URL":         {"--backup-url", "s3://key:hunter2@"},
		"WFARCHIVE_COLD_URL": {"--cold-url", "s3://key:hunter2@"},
	} {
		a := &App{Config: config.New()}
		require.NoError(t, a.Config.Flags().Parse(append(settings, "--data-dir", absent)))
		var failed string
		a.Doctor().Run(t.Context(), func(finding fault.Finding) {
			if finding.Verdict == fault.Failed {
				failed += finding.Detail
			}
		})
		require.Contains(t, failed, want)
		require.NotContains(t, failed, "hunter2")
	}
}
