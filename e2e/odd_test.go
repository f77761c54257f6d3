package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

func TestOddRowsAreKeptForAuditorsAndFailNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "")
	mid := s.say("alice", "bob", "ordinary")
	source := testenv.OpenMySQL(t, s.Settings["SOURCE_URL"])
	var bodies string
	require.NoError(t, source.QueryRowContext(t.Context(), `SHOW TABLES LIKE 't\_messages\_%'`).Scan(&bodies))
	write := func(mid int64, convType int, target, rowTarget string, users ...string) {
		_, err := source.ExecContext(t.Context(), "INSERT INTO "+bodies+" (_mid, _from, _type, _target, _line, _data, _searchable_key, _dt) "+
			"VALUES (?, 'alice', ?, ?, 0, x'0801', ?, NOW())", mid, convType, target, fmt.Sprintf("odd %d.", mid))
		require.NoError(t, err)
		for _, user := range users {
			_, err := source.ExecContext(t.Context(), "INSERT INTO "+wildfire.UserTable.Table(wildfire.TimelineShard("alice"))+
				" (_mid, _uid, _seq, _type, _target, _line) VALUES (?, ?, ?, ?, ?, 0)", mid, user, mid, convType, rowTarget)
			require.NoError(t, err)
		}
	}
	// Some are copied, and some come by the log.
	write(-5, wildfire.Private, "bob", "alice|bob", "alice", "bob")
	write(mid+1, wildfire.Private, "", "|alice", "alice", "")
	node := s.start("run")
	s.awaitCaughtUp()
	write(0, wildfire.Private, "bob", "bob", "alice", "bob")
	write(-6, wildfire.Private, "", "", "alice", "")
	write(mid+2, wildfire.Private, "", "|alice", "alice", "")
	write(mid+3, wildfire.Group, "team", "team", "")
	s.awaitCaughtUp()

	require.Contains(t, s.run(0, "verify").Stdout, "6 messages have an empty id or an impossible mid")
	s.run(0, "release", "--before", "2020-01-01")
	s.run(0, "status")
	s.awaitCount(0, "SELECT count() FROM dead_letters")
	s.awaitCount(0, "SELECT count() FROM timelines WHERE user_id = ''")
	s.awaitViews(node)

	// Pages of one message put a cursor on every mid.
	for _, order := range []string{"--oldest-first=false", "--oldest-first"} {
		var found strings.Builder
		for cursor, more := "0", true; more; {
			page := s.run(0, "search", "odd", order, "--limit=1", "--cursor="+strings.TrimSpace(cursor))
			found.WriteString(page.Stdout)
			_, cursor, more = strings.Cut(page.Stderr, "--cursor")
		}
		require.Equal(t, 6, strings.Count(found.String(), "odd "), found.String())
	}

	s.run(0, "erase", "--user", "alice", "--yes")
	s.awaitCount(0, "SELECT count() FROM bodies WHERE sender = 'alice'")
}
