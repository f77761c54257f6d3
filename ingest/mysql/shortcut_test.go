package mysql

import (
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"
)

// largeEvents alternates between the shortcut and the library, which takes
// events larger than the buffer and those of several packets.
func largeEvents(s *site, _ testbed) {
	const readAheadBytes = 1 << 20
	sizes := []int{1, readAheadBytes - 200, 2, readAheadBytes, 3, gomysql.MaxPayloadLen - 20, 4}
	statements := []string{"ALTER TABLE t_messages_0 MODIFY _data LONGBLOB NOT NULL"}
	for mid, size := range sizes {
		statements = append(statements, fmt.Sprintf("INSERT INTO t_messages_0 (_mid, _data) VALUES (%d, REPEAT(x'00', %d))", mid+1, size))
	}
	var got []int
	for _, change := range s.logOf(statements...).changes {
		got = append(got, len(change.body.GetData()))
	}
	require.Equal(s.t, sizes, got)
}
