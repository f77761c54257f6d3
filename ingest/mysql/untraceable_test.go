package mysql

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/fault"
)

// requireStopUntilFixed checks the start and doctor, and applies doctor's fix.
func (s *site) requireStopUntilFixed(fix string) {
	s.t.Helper()
	_, err := s.Resume(s.t.Context(), s.head())
	require.Contains(s.t, remedyOf(s.t, err), fix)
	problems := s.problems()
	require.Len(s.t, problems, 1)
	require.Equal(s.t, fault.Failed, problems[0].Verdict)
	s.exec(problems[0].Fix)
	require.Empty(s.t, s.problems())
}

func systemVersioning(s *site, bed testbed) {
	if !bed.mariaDB {
		return
	}
	const add, edit = "ALTER TABLE t_messages_0 ADD SYSTEM VERSIONING", "UPDATE t_messages_0 SET _searchable_key = 'pay 900'"
	s.exec("INSERT INTO t_messages_0 (_mid, _data, _searchable_key) VALUES (1, " + hi + ", 'pay 100')")
	from := s.head()
	assert.Equal(s.t, "unreadable t_messages_0", s.logOf(add).summary())
	s.exec(edit)
	s.requireStopUntilFixed("DROP SYSTEM VERSIONING")
	// Nothing in today's table tells of it, and the last word must be a copy's.
	assert.Regexp(s.t, "^unreadable t_messages_0, .*unreadable t_messages_0$", s.replay(from, firstVersion).summary())

	log := s.logOf("SET sql_log_bin = 0", add, "SET sql_log_bin = 1", "DELETE FROM t_messages_0")
	assert.Equal(s.t, "unreadable t_messages_0", log.summary())
}

func cascades(s *site, _ testbed) {
	const key = "ALTER TABLE t_group_messages_0 ADD FOREIGN KEY (_mid) REFERENCES t_messages_0 (_mid)"
	assert.Empty(s.t, s.logOf(key).summary())
	assert.Empty(s.t, s.problems())
	assert.Equal(s.t, "unreadable t_group_messages_0", s.logOf(key+" ON DELETE CASCADE").summary())
	s.requireStopUntilFixed("DROP FOREIGN KEY")
}

func convertedWhileBehind(s *site, bed testbed) {
	s.exec("ALTER TABLE t_messages_0 CONVERT TO CHARACTER SET gbk")
	log := s.logOf("INSERT INTO t_messages_0 (_mid, _data, _searchable_key) VALUES (1, "+hi+", '合同')",
		"ALTER TABLE t_messages_0 CONVERT TO CHARACTER SET utf8mb4")
	if bed.mariaDB {
		assert.Equal(s.t, "+body 1, filled t_messages_0", log.summary())
	} else {
		require.Equal(s.t, "+body 1", log.summary())
		assert.Equal(s.t, "合同", log.changes[0].body.SearchableKey)
	}
}
