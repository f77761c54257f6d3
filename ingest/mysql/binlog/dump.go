// Package binlog reads and decodes the binary log of MySQL and MariaDB. It knows
// nothing of Wildfire. go-mysql logs in and starts the dump; the decoding is
// done here, because the library's allocates for every value.
package binlog

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// Pulse is the pace of heartbeats.
const Pulse = 100 * time.Millisecond

// ReaderName is the host under which the server lists these readers among its replicas.
const ReaderName = "wfarchive"

var (
	// ErrEnough ends a dump without an error.
	ErrEnough = errors.New("read enough")
	// ErrLogReset means that the log has gone backwards.
	ErrLogReset = errors.New("the binary log was reset")
)

// Dump is one connection that reads the log.
type Dump struct {
	// The end of the event being visited, and the start.
	At    Point
	Start uint64
	// When At.File was begun; 0 until the file says so.
	Created uint32
	// The offset in the last heartbeat.
	Sent uint64

	Visit func(*Dump, *Event) error

	current   Event
	checksums bool
	err       error
}

// HandleEvent takes the events that the library has read.
func (d *Dump) HandleEvent(e *replication.BinlogEvent) error {
	return d.handle(e.Header, e.RawData, e.Event)
}

// handle locates an event and visits it.
func (d *Dump) handle(header *replication.EventHeader, raw []byte, parsed replication.Event) error {
	d.err = d.locate(header, raw, parsed)
	if d.err == nil {
		d.err = d.Visit(d, &d.current)
	}
	return d.err
}

func (d *Dump) locate(header *replication.EventHeader, raw []byte, parsed replication.Event) error {
	e := &d.current
	*e = eventOf(header)
	switch parsed := parsed.(type) {
	case *replication.FormatDescriptionEvent:
		d.Created, d.checksums = header.Timestamp, parsed.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
		d.At.Offset = max(d.At.Offset, uint64(header.LogPos))
		return nil
	case *replication.RotateEvent:
		next := Point{File: string(parsed.NextLogName), Offset: parsed.Position}
		if next.Before(d.At) {
			return ErrLogReset
		}
		d.At, d.Created = next, 0
		return nil
	}
	// The library's own check allocates, and its error has no type.
	end := len(raw)
	if d.checksums {
		end -= crc32.Size
		e.Damaged = crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:])
	}
	e.Body = raw[min(replication.EventHeaderSize, end):end]
	switch {
	case e.Kind == replication.HEARTBEAT_EVENT:
		d.Sent = uint64(header.LogPos)
	case e.flags&replication.LOG_EVENT_ARTIFICIAL_F != 0:
	case header.LogPos == 0 || e.Damaged: // MariaDB 11.4 leaves offsets inside a transaction out
		d.Start = d.At.Offset
		d.At.Offset += uint64(header.EventSize)
	default:
		// Headers hold only the low 32 bits.
		d.At.Offset += uint64(header.LogPos - uint32(d.At.Offset))
		d.Start = d.At.Offset - uint64(header.EventSize)
	}
	return nil
}

// Server says where and how to read a log.
type Server struct {
	Addr, User, Password string
	TLS                  *tls.Config
	MariaDB              bool
	// Timeout is how long the server may stay silent.
	Timeout time.Duration
	// Greet runs on the connection before the dump starts.
	Greet func(*client.Conn) error
	// Denied describes a refusal for want of the grant.
	Denied func() error
}

// Read visits the log from a point on, until ctx ends or visit returns an error.
func (s Server) Read(ctx context.Context, from Point, visit func(*Dump, *Event) error) error {
	return s.run(ctx, visit, func(syncer *replication.BinlogSyncer) (*replication.BinlogStreamer, error) {
		return syncer.StartSync(gomysql.Position{Name: from.File, Pos: uint32(from.Offset)})
	})
}

// ReadAfter is Read from the first transaction that is not in a set.
func (s Server) ReadAfter(ctx context.Context, read *GTIDs, visit func(*Dump, *Event) error) error {
	return s.run(ctx, visit, func(syncer *replication.BinlogSyncer) (*replication.BinlogStreamer, error) {
		return syncer.StartSyncGTID(read.set)
	})
}

func (s Server) run(ctx context.Context, visit func(*Dump, *Event) error, start func(*replication.BinlogSyncer) (*replication.BinlogStreamer, error)) error {
	connected, hangUp := context.WithCancel(ctx)
	d := &Dump{Visit: visit}
	config := replication.BinlogSyncerConfig{
		// A server drops a reader when another comes with the same id.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   flavor(s.MariaDB), Localhost: ReaderName,
		Host: s.Addr, User: s.User, Password: s.Password, TLSConfig: s.TLS,
		Dialer: dialOnce(connected, s.Timeout), Option: func(conn *client.Conn) error {
			layShortcut(conn, d, s.Timeout)
			return s.Greet(conn)
		},
		HeartbeatPeriod: Pulse, ReadTimeout: s.Timeout, DisableRetrySync: true,
		RawModeEnabled: true, DiscardGTIDSet: true,
		SynchronousEventHandler: d, EventCacheCount: 1,
		Logger: slog.New(slog.DiscardHandler),
	}
	if s.MariaDB {
		// Offsets can only be counted if no event is left out.
		config.DumpCommandFlag = replication.BINLOG_SEND_ANNOTATE_ROWS_EVENT
	}
	syncer := replication.NewBinlogSyncer(config)
	streamer, err := start(syncer)
	if err == nil {
		_, err = streamer.GetEvent(ctx) // events go to the handler, so this only waits for the end
	}
	hangUp()
	syncer.Close()

	refusal, refused := errors.AsType[*gomysql.MyError](err)
	switch {
	case errors.Is(d.err, ErrEnough):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case d.err != nil:
		return d.err
	case refused && (streamer == nil && refusal.Code == gomysql.ER_ACCESS_DENIED_ERROR || refusal.Code == gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR):
		return s.Denied()
	}
	return fmt.Errorf("read the binary log: %w", err)
}

// dialOnce makes one connection, which ends with ctx. On Close the library
// dials again to KILL its connection id, which after a restart or a failover
// belongs to somebody else.
func dialOnce(ctx context.Context, timeout time.Duration) client.Dialer {
	dialed := false
	return func(_ context.Context, network, address string) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

const (
	// FirstOffset follows a log file's four magic bytes.
	FirstOffset = 4
	// LastStartOffset is the furthest that a dump can start. Only the transactions
	// that end a file reach beyond it.
	LastStartOffset = math.MaxUint32
)

// Point is a file and an offset in one server's log.
type Point struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p Point) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Before orders files by their numbers.
func (p Point) Before(other Point) bool {
	return cmp.Or(cmp.Compare(fileNumber(p.File), fileNumber(other.File)), cmp.Compare(p.Offset, other.Offset)) < 0
}

func fileNumber(file string) uint64 {
	n, _ := strconv.ParseUint(file[strings.LastIndexByte(file, '.')+1:], 10, 64)
	return n
}
