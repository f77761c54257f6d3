package mysql

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

// directoryRecorder is an ingest.OptionalLog that follows every table.
type directoryRecorder struct {
	*recorder
	events schema.Batch
	missed []string
}

func (*directoryRecorder) Follows(string) bool { return true }

func (r *directoryRecorder) Missed(table string) { r.missed = append(r.missed, table) }

func (r *directoryRecorder) PutOptional(events *schema.Batch) error {
	r.events.Append(events)
	return nil
}

func (s *site) directoryLogOf(statements ...string) (with *directoryRecorder, without *recorder) {
	from := s.head()
	s.exec(statements...)
	now, err := s.Now(s.t.Context())
	require.NoError(s.t, err)
	ctx, stop := context.WithTimeout(s.t.Context(), testTimeout)
	defer stop()
	with = &directoryRecorder{recorder: &recorder{strict: true, onReached: func(m mark) {
		if m.readThrough.After(now) {
			stop()
		}
	}}}
	require.ErrorIs(s.t, s.Follow(ctx, from, firstVersion, with), context.Canceled)
	return with, s.replay(from, firstVersion)
}

func (r *directoryRecorder) names() string {
	var names []string
	for _, e := range r.events.Entries {
		names = append(names, e.Name+map[bool]string{true: " deleted"}[e.DeletedAt != 0])
	}
	return strings.Join(names, ", ")
}

func TestOptionalTablesNeverDisturbMessages(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t))
	// An old install's columns, and one that Wildfire never had.
	s.exec(`CREATE TABLE t_chatroom (id INT AUTO_INCREMENT PRIMARY KEY, _cid VARCHAR(64), token VARCHAR(64) DEFAULT 'secret',
		_title VARCHAR(64) CHARSET gbk, _desc TEXT, _dt BIGINT DEFAULT 1)`)
	room := func(id string) string {
		return fmt.Sprintf("INSERT INTO t_chatroom (_cid, _title) VALUES ('%s', '室%[1]s')", id)
	}
	for _, c := range []struct {
		statements []string
		names      string
		missed     []string
	}{
		{[]string{room("a"), "UPDATE t_chatroom SET _desc = 'x', _dt = 2", "UPDATE t_chatroom SET _title = '新'", "DELETE FROM t_chatroom"}, "室a, 室a, 新, 新, 新 deleted", nil},
		{[]string{"BEGIN", room("b"), deliver(7), "SAVEPOINT s", room("c"), "ROLLBACK TO s", "COMMIT"}, "室b", nil},
		{[]string{"SET binlog_format = STATEMENT", room("d"), "SET binlog_format = ROW"}, "", []string{"t_chatroom"}},
		{[]string{"SET binlog_row_image = MINIMAL", "DELETE FROM t_chatroom WHERE _cid = 'd'", "SET binlog_row_image = FULL"}, "", []string{"t_chatroom"}},
		{[]string{room("e"), "ALTER TABLE t_chatroom MODIFY token VARCHAR(64) DEFAULT 'secret' AFTER _title", room("f")}, "室e, 室f", nil},
		{[]string{"TRUNCATE t_chatroom"}, "", []string{"t_chatroom"}},
	} {
		with, without := s.directoryLogOf(append(c.statements, deliver(1))...)
		require.Equal(t, c.names, with.names(), c.statements)
		require.Equal(t, c.missed, with.missed, c.statements)
		require.Equal(t, without.summary(), with.summary(), c.statements)
		last := len(with.changes) - 1
		require.Equal(t, without.changes[last].version, with.changes[last].version, c.statements)
	}

	s.exec(room("g"), room("h"), room("i"), "DELETE FROM t_chatroom WHERE _cid = 'h'", room("j"))
	var chunks []int
	for job := (&schema.Copy{Table: "t_chatroom"}); job.NextMid != schema.AllMids.To; {
		chunk, err := s.ReadOptional(t.Context(), job, 2)
		require.NoError(t, err)
		chunks = append(chunks, len(chunk.Entries))
	}
	require.Equal(t, []int{2, 1}, chunks)
}
