package binlog

import (
	"bufio"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	packetHeaderBytes = 4
	readAheadBytes    = 1 << 20
)

// shortcut lies under go-mysql's connection, and hands ordinary events to the
// dump straight from its buffer. The library copies each packet twice and makes
// four allocations for it, which costs more than all our decoding. It still
// gets the replies, errors, file changes and events too large for the buffer.
//
// The compiler cannot check that the library reads through Conn.Conn and counts
// packets in Sequence. TestTheShortcutLiesUnderTheLibrary does.
type shortcut struct {
	net.Conn
	library *client.Conn
	dump    *Dump
	buffer  *bufio.Reader
	// passing counts the bytes of the packet that the library is reading.
	passing int
	// continued means that the next packet is the rest of a large one.
	continued bool
	header    replication.EventHeader
}

func layShortcut(conn *client.Conn, d *Dump, timeout time.Duration) {
	wire := conn.Conn.Conn
	conn.Conn.Conn = &shortcut{Conn: wire, library: conn, dump: d, buffer: bufio.NewReaderSize(timedConn{wire, timeout}, readAheadBytes)}
}

// Read gives the library one packet at a time, so it has handled that one
// before any later event reaches the dump.
func (s *shortcut) Read(into []byte) (int, error) {
	for s.passing == 0 {
		header, err := s.buffer.Peek(packetHeaderBytes)
		if err != nil {
			return 0, err
		}
		length, sequence := int(gomysql.FixedLengthInt(header[:3])), header[3]
		taken, err := s.take(length)
		if err != nil {
			return 0, err
		}
		if !taken {
			s.passing, s.continued = packetHeaderBytes+length, length == gomysql.MaxPayloadLen
			s.library.Sequence = sequence
		}
	}
	n, err := s.buffer.Read(into[:min(len(into), s.passing)])
	s.passing -= n
	return n, err
}

// take visits the next packet if it is one whole, ordinary event.
func (s *shortcut) take(length int) (bool, error) {
	if s.dump.Created == 0 || s.continued || packetHeaderBytes+length > readAheadBytes || length <= replication.EventHeaderSize {
		return false, nil
	}
	packet, err := s.buffer.Peek(packetHeaderBytes + length)
	if err != nil {
		return false, err
	}
	status, raw := packet[packetHeaderBytes], packet[packetHeaderBytes+1:]
	whole := status == gomysql.OK_HEADER && s.header.Decode(raw) == nil && int(s.header.EventSize) == len(raw)
	if kind := s.header.EventType; !whole || kind == replication.FORMAT_DESCRIPTION_EVENT || kind == replication.ROTATE_EVENT {
		return false, nil
	}
	if err := s.dump.handle(&s.header, raw, nil); err != nil {
		return false, err
	}
	_, err = s.buffer.Discard(len(packet))
	return true, err
}

// timedConn gives up on a connection that stays silent.
type timedConn struct {
	net.Conn
	timeout time.Duration
}

func (c timedConn) Read(into []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(into)
}
