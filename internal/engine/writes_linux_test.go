package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
)

func TestAFailedWriteCommitsNothing(t *testing.T) {
	t.Parallel()
	e := start(t, engine.Options{DataDir: t.TempDir()})
	fillInParts(t, connect(t, e.URL()), "")
	for _, statement := range []string{
		"INSERT INTO d.t VALUES (4)",
		"OPTIMIZE TABLE d.t FINAL",
		"ALTER TABLE d.t ADD COLUMN added String",
		"BACKUP DATABASE d TO File('first')",
	} {
		pid := e.PID()
		testenv.FailWrites(t, pid, 0)
		require.Error(t, connect(t, e.URL()).Exec(t.Context(), statement), statement)
		eventually(t, "a new child answers", func() bool { return e.PID() != pid })
		conn := connect(t, e.URL())
		require.Equal(t, "[1,2,3]", value(t, conn, allRows), statement)
		require.Equal(t, "[]", value(t, conn, detached), statement)
	}
}
