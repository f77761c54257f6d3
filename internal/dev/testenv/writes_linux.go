package testenv

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// FailWrites makes a process's writes fail once a file has some bytes, as they do
// when its disk is full, until the process ends. It needs no mount and no privilege.
func FailWrites(t testing.TB, pid int, bytes uint64) {
	t.Helper()
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: bytes}, nil))
}
