package durable

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFileIsReplacedPastWhatACrashLeft(t *testing.T) {
	dir := t.TempDir()
	temporary, path := filepath.Join(dir, ".tmp"), filepath.Join(dir, "state")
	require.NoError(t, WriteFile(path, []byte("old"), 0o600))
	require.NoError(t, os.WriteFile(temporary, []byte("half of something"), 0o400))
	require.NoError(t, WriteVia(temporary, path, []byte("new"), 0o660))

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	require.EqualValues(t, 0o660, info.Mode())
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "new", string(content))
}
