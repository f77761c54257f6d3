package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// The pace of heartbeats, clock probes and reported positions.
const pulse = 100 * time.Millisecond

var (
	// errEnough ends a dump without an error.
	errEnough   = errors.New("read enough")
	errLogReset = errors.New("the binary log was reset")
)

// event is one entry of the log. It is valid until its visitor returns.
type event struct {
	kind     replication.EventType
	flags    uint16
	seconds  uint32
	serverID uint32
	body     []byte
	damaged  bool
}

// dump is one connection that reads the log.
type dump struct {
	// The end of the event being visited, and the start.
	at    point
	start uint64
	// When at.File was begun; 0 until the file says so.
	created uint32
	// The offset in the last heartbeat.
	sent uint64

	visit     func(*dump, *event) error
	current   event
	checksums bool
	err       error
}

// HandleEvent takes the events that the library has read.
func (d *dump) HandleEvent(e *replication.BinlogEvent) error {
	return d.handle(e.Header, e.RawData, e.Event)
}

// handle checks an event, finds its place and visits it.
func (d *dump) handle(header *replication.EventHeader, raw []byte, parsed replication.Event) error {
	if d.err = d.place(header, raw, parsed); d.err == nil {
		d.err = d.visit(d, &d.current)
	}
	return d.err
}

func (d *dump) place(header *replication.EventHeader, raw []byte, parsed replication.Event) error {
	e := &d.current
	*e = event{kind: header.EventType, flags: header.Flags, seconds: header.Timestamp, serverID: header.ServerID}
	switch parsed := parsed.(type) {
	case *replication.FormatDescriptionEvent:
		d.created, d.checksums = header.Timestamp, parsed.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
		d.at.Offset = max(d.at.Offset, uint64(header.LogPos))
		return nil
	case *replication.RotateEvent:
		next := point{File: string(parsed.NextLogName), Offset: parsed.Position}
		if next.before(d.at) {
			return errLogReset
		}
		d.at, d.created = next, 0
		return nil
	}
	// The library's own check allocates, and its error has no type.
	end := len(raw)
	if d.checksums {
		end -= crc32.Size
		e.damaged = crc32.ChecksumIEEE(raw[:end]) != binary.LittleEndian.Uint32(raw[end:])
	}
	e.body = raw[min(replication.EventHeaderSize, end):end]
	switch {
	case e.kind == replication.HEARTBEAT_EVENT:
		d.sent = uint64(header.LogPos)
	case e.flags&replication.LOG_EVENT_ARTIFICIAL_F != 0:
	case header.LogPos == 0 || e.damaged: // MariaDB 11.4 leaves offsets inside a transaction out
		d.start = d.at.Offset
		d.at.Offset += uint64(header.EventSize)
	default:
		// Headers hold only the low 32 bits.
		d.at.Offset += uint64(header.LogPos - uint32(d.at.Offset))
		d.start = d.at.Offset - uint64(header.EventSize)
	}
	return nil
}

// dumpFrom visits the log from a point on, until ctx ends or visit returns an error.
func (s *Source) dumpFrom(ctx context.Context, srv *server, from point, visit func(*dump, *event) error) error {
	return s.runDump(ctx, srv, visit, func(syncer *replication.BinlogSyncer) (*replication.BinlogStreamer, error) {
		return syncer.StartSync(gomysql.Position{Name: from.File, Pos: uint32(from.Offset)})
	})
}

func (s *Source) runDump(ctx context.Context, srv *server, visit func(*dump, *event) error,
	start func(*replication.BinlogSyncer) (*replication.BinlogStreamer, error),
) error {
	connected, hangUp := context.WithCancel(ctx)
	d := &dump{visit: visit}
	config := replication.BinlogSyncerConfig{
		// A server drops a reader when another comes with the same id.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   srv.flavor(), Localhost: "wfarchive",
		Host: s.config.Addr, User: s.config.User, Password: s.config.Passwd, TLSConfig: s.config.TLS,
		Dialer: dialOnce(connected), Option: func(conn *client.Conn) error {
			layShortcut(conn, d, s.patience)
			return srv.greet(conn)
		},
		HeartbeatPeriod: pulse, ReadTimeout: s.patience, DisableRetrySync: true,
		RawModeEnabled: true, DiscardGTIDSet: true,
		SynchronousEventHandler: d, EventCacheCount: 1,
		Logger: slog.New(slog.DiscardHandler),
	}
	if srv.mariaDB {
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

	switch {
	case errors.Is(d.err, errEnough):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case d.err != nil:
		return d.err
	case streamer == nil && hasCode(err, gomysql.ER_ACCESS_DENIED_ERROR), hasCode(err, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR):
		return s.missingGrants(ctx, "read the binary log", "REPLICATION SLAVE ON *.*")
	}
	return fmt.Errorf("read the binary log: %w", err)
}

// dialOnce makes one connection, which ends with ctx. On Close the library
// dials again to KILL its connection id, which after a restart or a failover
// belongs to somebody else.
func dialOnce(ctx context.Context) client.Dialer {
	dialed := false
	return func(_ context.Context, network, address string) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		conn, err := (&net.Dialer{Timeout: defaultPatience}).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

// greet makes sure that a dump's connection has reached this same server.
func (srv *server) greet(conn *client.Conn) error {
	result, err := conn.Execute("SELECT CAST(@@" + srv.identityVariable() + " AS CHAR)")
	if err != nil {
		return err
	}
	if identity, _ := result.GetString(0, 0); identity != srv.identity() {
		return errOtherServer
	}
	// By default the server hangs up on a reader that is held up for a minute.
	_, err = conn.Execute("SET SESSION net_write_timeout = 3600")
	return err
}

// fileStart returns the position before the first transaction of a file.
func (s *Source) fileStart(ctx context.Context, srv *server, file string) (position, error) {
	start := position{Server: srv.identity(), point: point{File: file, Offset: firstOffset}}
	err := s.dumpFrom(ctx, srv, start.point, func(d *dump, e *event) error {
		if e.kind != replication.PREVIOUS_GTIDS_EVENT && e.kind != replication.MARIADB_GTID_LIST_EVENT && e.kind != replication.HEARTBEAT_EVENT {
			return nil
		}
		start.Created = d.created
		if srv.hasGTIDs() {
			gtids, err := newGTIDs(srv.flavor(), new(""))
			if err != nil {
				return err
			}
			if err := gtids.addEarlierFiles(e); err != nil {
				return err
			}
			start.GTIDs = gtids.text()
		}
		return errEnough
	})
	return start, err
}
