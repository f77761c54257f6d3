package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// Event is one entry of the log. It is valid until its visitor returns.
type Event struct {
	Kind    replication.EventType
	Seconds uint32
	Body    []byte
	// Damaged means that it fails its checksum.
	Damaged  bool
	flags    uint16
	serverID uint32
}

func eventOf(header *replication.EventHeader) Event {
	return Event{Kind: header.EventType, Seconds: header.Timestamp, flags: header.Flags, serverID: header.ServerID}
}

// OpensTransaction reports whether the event is a GTID, or stands in for one.
func (e *Event) OpensTransaction() bool {
	return e.Kind == replication.GTID_EVENT || e.Kind == replication.ANONYMOUS_GTID_EVENT ||
		e.Kind == replication.GTID_TAGGED_LOG_EVENT || e.Kind == replication.MARIADB_GTID_EVENT
}

// IsQuery reports whether the event holds a statement.
func (e *Event) IsQuery() bool {
	return e.Kind == replication.QUERY_EVENT || e.Kind == replication.MARIADB_QUERY_COMPRESSED_EVENT || e.Kind == replication.EXECUTE_LOAD_QUERY_EVENT
}

// IsHarmless reports whether the event changes no rows by itself.
func (e *Event) IsHarmless() bool {
	return e.flags&replication.LOG_EVENT_IGNORABLE_F != 0 || slices.Contains(harmlessEvents, e.Kind)
}

var harmlessEvents = []replication.EventType{
	replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2, replication.FORMAT_DESCRIPTION_EVENT, replication.STOP_EVENT,
	replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.ROWS_QUERY_EVENT, replication.IGNORABLE_EVENT,
	replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
	replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
	replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
	replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
}

// Query returns a statement, with its default database and its sql_mode.
func (e *Event) Query() (text, database []byte, mode uint64, err error) {
	const (
		threadAndDurationSize, errorCodeSize, loadHeaderSize = 8, 2, 13
		flagsVariable, modeVariable                          = 0, 1
	)
	c := cursor{rest: e.Body}
	c.take(threadAndDurationSize)
	databaseSize, _, statusSize := c.uint(1), c.take(errorCodeSize), c.uint(2)
	if e.Kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		c.take(loadHeaderSize)
	}
	status, database, _ := cursor{rest: c.take(statusSize)}, c.take(databaseSize), c.take(1)
	if c.short {
		return nil, nil, 0, ErrDamaged
	}
	if string(c.rest) == "BEGIN" { // nearly all of them, and no mode matters
		return c.rest, database, 0, nil
	}
	variable := status.uint(1)
	if variable == flagsVariable {
		status.take(4)
		variable = status.uint(1)
	}
	if variable == modeVariable {
		mode = status.uint(8)
	}
	text = c.rest
	if e.Kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		text, err = gomysql.DecompressMariadbData(text)
	}
	return text, database, mode, err
}

// Inflater unpacks compressed transactions. It keeps its room from one to the next.
type Inflater struct {
	zstd     *zstd.Decoder
	inflated bytes.Buffer
	header   replication.EventHeader
}

// Each visits a transaction's events one at a time, so that only its compressed
// form is in memory at once. It ends early, with no error, at damage.
func (z *Inflater) Each(e *Event, visit func(*Event) error) error {
	const endOfHeader, algorithmField = 0, 2
	c := cursor{rest: e.Body}
	var algorithm uint64
	for field := c.packed(); field != endOfHeader; field = c.packed() {
		if value := (cursor{rest: c.take(c.packed())}); field == algorithmField {
			algorithm = value.packed()
		}
	}
	var events io.Reader = bytes.NewReader(c.rest)
	if algorithm != replication.NONE {
		// Neither call fails with this option, with which there is also nothing to close.
		if z.zstd == nil {
			z.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
		}
		_ = z.zstd.Reset(events)
		events = z.zstd
	}
	var inner Event
	for z.readEvent(events) {
		inner = eventOf(&z.header)
		inner.Body = z.inflated.Bytes()
		if err := visit(&inner); err != nil {
			return err
		}
	}
	return nil
}

func (z *Inflater) readEvent(from io.Reader) bool {
	read := func(size uint32) bool {
		z.inflated.Reset()
		_, err := io.CopyN(&z.inflated, from, int64(size))
		return err == nil
	}
	return read(replication.EventHeaderSize) && z.header.Decode(z.inflated.Bytes()) == nil && read(z.header.EventSize-replication.EventHeaderSize)
}

// ErrDamaged means that an event does not have the form of its kind.
var ErrDamaged = errors.New("the event is damaged")

// cursor reads the fields of an event. Past the end it yields zeros and sets
// short, so that a parser needs to check only once.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) uint(size uint64) uint64 { return littleEndian(c.take(size)) }

// packed reads a length-encoded integer.
func (c *cursor) packed() uint64 {
	switch first := c.uint(1); first {
	case 0xfc:
		return c.uint(2)
	case 0xfd:
		return c.uint(3)
	case 0xfe:
		return c.uint(8)
	default:
		return first
	}
}

// bitmap reads one bit for each of n things.
func (c *cursor) bitmap(n int) []byte { return c.take(uint64(n+7) / 8) }

func isSet(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

func littleEndian(b []byte) (n uint64) {
	if cap(b) >= 8 { // one load and a mask are faster than the loop
		return binary.LittleEndian.Uint64(b[:8]) & (1<<(8*uint(len(b))) - 1)
	}
	for i, digit := range b {
		n |= uint64(digit) << (8 * i)
	}
	return n
}

func bigEndian(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}
