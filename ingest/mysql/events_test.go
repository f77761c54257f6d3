package mysql

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
	"wfarchive/schema"
)

// These tests make up what no server can be made to write at will.

// feed passes made-up events through a follower.
type feed struct {
	*follower
	dump *binlog.Dump
	log  *recorder
}

func newFeed(t require.TestingT, offset uint64) *feed {
	srv := &server{Scope: sqltext.Scope{Database: "chat", Tables: allTables}, variables: map[string]string{"server_uuid": "a"}}
	from, log := position{Server: "a", Point: binlog.Point{File: "log.000001", Offset: offset}, Created: 1}, new(recorder)
	f, err := newFollower(nil, nil, srv, from, firstVersion, log) //nolint:staticcheck // nothing here reaches a server
	require.NoError(t, err)
	f.latest.Store(&logEnd{Point: binlog.Point{File: "log.000009"}})
	f.described, f.describedUntil, f.storedCode = map[string][]liveColumn{}, binlog.Point{File: "log.000009"}, sqltext.StoredCode{}
	return &feed{follower: f, log: log, dump: &binlog.Dump{At: from.Point, Created: 1, Visit: f.visit}}
}

func (f *feed) send(kind replication.EventType, flags uint16, size uint32, body []byte) error {
	header := &replication.EventHeader{EventType: kind, Flags: flags, EventSize: size, LogPos: uint32(f.dump.At.Offset) + size}
	return f.dump.HandleEvent(&replication.BinlogEvent{Header: header, RawData: append(make([]byte, replication.EventHeaderSize), body...)})
}

var (
	anonymousGTID = make([]byte, 25)
	// id INT, _mid BIGINT, _uid VARCHAR, with their names.
	shortTableMap = slices.Concat([]byte{1, 0, 0, 0, 0, 0, 0, 0}, []byte("\x04chat\x00\x11t_user_messages_0\x00"),
		[]byte{3, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG, gomysql.MYSQL_TYPE_VARCHAR, 2, 64, 0, 0}, []byte("\x04\x0d\x02id\x04_mid\x04_uid"))
)

func insertOf(mids ...uint64) []byte {
	body := []byte{1, 0, 0, 0, 0, 0, 1, 0, 2, 0, 3, 0xff}
	for _, mid := range mids {
		body = append(binary.LittleEndian.AppendUint64(append(body, 0, 1, 0, 0, 0), mid), 1, 'a')
	}
	return body
}

func TestOffsetsPast4GiB(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.Uint64Range(binlog.FirstOffset, math.MaxUint32).Draw(t, "start")
		f, end := newFeed(t, start), start
		sizes := rapid.SliceOfN(rapid.Uint32Range(1<<29, 1<<30), 9, 20).Draw(t, "sizes")
		require.NoError(t, f.send(replication.ANONYMOUS_GTID_EVENT, 0, 50, anonymousGTID))
		for i, size := range sizes {
			require.NoError(t, f.send(replication.TABLE_MAP_EVENT, 0, 50, shortTableMap))
			require.NoError(t, f.send(replication.WRITE_ROWS_EVENTv2, 0, size, insertOf(uint64(i), 7)))
			end += 50 + uint64(size)
		}
		require.NoError(t, f.send(replication.XID_EVENT, 0, 50, nil))
		assert.Equal(t, end+100, f.at.Offset)
		require.Len(t, f.log.changes, 2*len(sizes))
		for i, c := range f.log.changes[1:] {
			assert.GreaterOrEqual(t, c.version, f.log.changes[i].version+versionStep)
		}
		offered, err := parsePosition(f.log.last().position)
		require.NoError(t, err)
		assert.Equal(t, start, offered.Offset, "no dump can start past 4 GiB")
		assert.EqualValues(t, firstVersion, f.log.last().version)
	})
}

func TestEventsThatCannotBeRead(t *testing.T) {
	const unknown = replication.EventType(99)
	f := newFeed(t, binlog.FirstOffset)
	require.NoError(t, f.send(unknown, replication.LOG_EVENT_IGNORABLE_F, 50, nil))
	assert.Empty(t, f.log.summary())
	for _, kind := range []replication.EventType{unknown, replication.INCIDENT_EVENT, replication.WRITE_ROWS_EVENTv2, replication.QUERY_EVENT} {
		require.NoError(t, f.send(kind, 0, 50, insertOf(1)))
	}
	require.NoError(t, f.send(replication.ANONYMOUS_GTID_EVENT, 0, 50, anonymousGTID))
	require.NoError(t, f.send(replication.TRANSACTION_PAYLOAD_EVENT, 0, 50, []byte("\x00not zstd")))
	assert.Equal(t, "unreadable, unreadable, unreadable, unreadable, unreadable", f.log.summary())
}

func FuzzRows(f *testing.F) {
	f.Add(shortTableMap, byte(replication.WRITE_ROWS_EVENTv2), insertOf(1, 2))
	f.Add(shortTableMap, byte(replication.PARTIAL_UPDATE_ROWS_EVENT), insertOf(1, 2))
	f.Add(shortTableMap, byte(replication.TRANSACTION_PAYLOAD_EVENT), []byte("\x02\x03\xfc\xff\x00\x00"))
	f.Fuzz(func(t *testing.T, tableMap []byte, kind byte, body []byte) {
		if replication.EventType(kind) == replication.GTID_TAGGED_LOG_EVENT {
			return // the library's parser
		}
		feed := newFeed(t, binlog.FirstOffset)
		if e := (&binlog.Event{Kind: replication.EventType(kind), Body: body}); e.IsQuery() {
			feed.srv.statementOf(e)
			return
		}
		_, _, description := (&binlog.Event{Body: tableMap}).TableName()
		if m, err := binlog.ParseTableMap(description, false); err == nil && m.Names == nil {
			return // naming these columns takes a server
		}
		require.NoError(t, feed.send(replication.ANONYMOUS_GTID_EVENT, 0, 50, anonymousGTID))
		require.NoError(t, feed.send(replication.TABLE_MAP_EVENT, 0, 50, tableMap))
		if feed.send(replication.EventType(kind), 0, 50, body) != nil {
			return
		}
		require.NoError(t, feed.send(replication.XID_EVENT, 0, 50, nil))
		assert.LessOrEqual(t, feed.log.batch().Footprint(), 1000*len(body))
		assert.True(t, slices.IsSortedFunc(feed.log.batch().Deliveries, func(a, b *schema.Delivery) int { return int(a.Version - b.Version) }))
	})
}
