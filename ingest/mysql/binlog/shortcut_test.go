package binlog

import (
	"bytes"
	"crypto/tls"
	"net/url"
	"runtime/debug"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
)

// If this fails after an upgrade of go-mysql, it has changed how it reads its
// socket or counts packets, and layShortcut must follow.
func TestTheShortcutLiesUnderTheLibrary(t *testing.T) {
	address, err := url.Parse(testenv.MySQL(t))
	require.NoError(t, err)
	db := testenv.OpenMySQL(t, address.String())
	var from Point
	require.NoError(t, db.QueryRowContext(t.Context(), "SHOW BINARY LOG STATUS").Scan(&from.File, &from.Offset, new(string), new(string), new(string)))
	_, err = db.ExecContext(t.Context(), "CREATE TABLE sizes (data LONGBLOB)")
	require.NoError(t, err)
	for _, size := range []int{1, readAheadBytes, 2} {
		_, err = db.ExecContext(t.Context(), "INSERT INTO sizes VALUES (REPEAT('a', ?))", size)
		require.NoError(t, err)
	}

	password, _ := address.User.Password()
	for _, secure := range []*tls.Config{nil, {InsecureSkipVerify: true}} {
		server := Server{Addr: address.Host, User: address.User.Username(), Password: password, TLS: secure, Timeout: time.Minute,
			Greet: func(*client.Conn) error { return nil }}
		var ours bool
		var byShortcut []bool
		require.NoError(t, server.Read(t.Context(), from, func(_ *Dump, e *Event) error {
			if e.Kind == replication.TABLE_MAP_EVENT {
				database, _, _ := e.TableName()
				ours = "/"+database == address.Path
			}
			if _, isRows := e.Rows(); isRows && ours {
				assert.False(t, e.Damaged)
				byShortcut = append(byShortcut, bytes.Contains(debug.Stack(), []byte("(*shortcut).take")))
			}
			if len(byShortcut) == 3 {
				return ErrEnough
			}
			return nil
		}))
		assert.Equal(t, []bool{true, false, true}, byShortcut)
	}
}
