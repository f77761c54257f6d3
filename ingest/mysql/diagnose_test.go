package mysql

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// grants runs each printed GRANT until the user can do all the work.
func grants(s *site, _ testbed) {
	ctx, head := s.t.Context(), s.head()
	s.exec("CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'p@ss/word'", "GRANT SELECT ON t_messages_0 TO reader@'127.0.0.1'")
	open := func() *Source {
		reader, err := Open(ctx, editURL(s.t, s.url, func(u *url.URL) { u.User = url.UserPassword("reader", "p@ss/word") }))
		require.NoError(s.t, err)
		s.t.Cleanup(func() { _ = reader.Close() })
		return reader
	}
	_, err := open().Read(ctx, nil, schema.AllMids, 1<<20)
	assert.Contains(s.t, remedyOf(s.t, err), "GRANT SELECT", "hidden tables must not pass for empty ones")

	var granted []string
	for _, err := open().Resume(ctx, head); err != nil; _, err = open().Resume(ctx, head) {
		grant := strings.TrimPrefix(remedyOf(s.t, err), "run ")
		require.NotContains(s.t, granted, grant)
		granted = append(granted, grant)
		s.exec(grant)
	}
	assert.GreaterOrEqual(s.t, len(granted), 3)
	s.Source = open()
	assert.Empty(s.t, s.problems())
	assert.Equal(s.t, "+1, +2", s.logOf(deliver(1), swapColumns, deliver(2)).summary())
}

func noGrants(s *site, _ testbed) {
	s.exec("CREATE USER newcomer@'127.0.0.1' IDENTIFIED BY 'secret'")
	address := editURL(s.t, s.url, func(u *url.URL) { u.User = url.UserPassword("newcomer", "secret") })
	_, err := Open(s.t.Context(), address)
	s.exec(strings.Split(strings.TrimPrefix(remedyOf(s.t, err), "run "), "\n")...)
	s.Source, err = Open(s.t.Context(), address)
	require.NoError(s.t, err)
	defer s.Close()
	assert.Empty(s.t, s.problems(), "one round of grants is enough")
}

func (s *site) problems() (problems []fault.Finding) {
	for _, finding := range s.Diagnose(s.t.Context()) {
		if finding.Verdict != fault.Passed {
			problems = append(problems, finding)
		}
	}
	return problems
}

func advice(s *site, _ testbed) {
	s.exec("SET GLOBAL binlog_expire_logs_seconds = 3600", "ALTER TABLE t_user_messages_0 DROP INDEX by_mid")
	kept, err := s.LogRetention(s.t.Context())
	require.NoError(s.t, err)
	assert.Equal(s.t, time.Hour, kept)

	problems := s.problems()
	require.Len(s.t, problems, 2)
	for _, problem := range problems {
		assert.Equal(s.t, fault.Warning, problem.Verdict)
		if command, quoted := strings.CutPrefix(problem.Fix, "run `"); quoted {
			problem.Fix, _, _ = strings.Cut(command, "`")
		}
		s.exec(problem.Fix)
	}
	assert.Empty(s.t, s.problems())
}

func TestBinaryLogOff(t *testing.T) {
	t.Parallel()
	s := openSite(t, testenv.PrivateMariaDB(t, "--skip-log-bin").URL())
	_, err := s.Head(t.Context())
	assert.Contains(t, remedyOf(t, err), "log_bin")
	assert.Equal(t, fault.Failed, s.problems()[0].Verdict)
}
