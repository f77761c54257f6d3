package mysql

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	// The least distance between two versions.
	versionStep = 16
	upgrade     = "upgrade wfarchive"
)

// follower turns the events of one dump into calls on a Log.
type follower struct {
	ctx    context.Context
	source *Source
	srv    *server
	log    ingest.Log

	// The end of the event in hand, and the last boundary at which a dump can start.
	at, boundary point
	// When at.File was begun.
	created uint32
	version uint64
	gtids   *gtids

	layouts
	progress
	tx transaction
	// The XA transactions that await their verdict.
	prepared map[string]*heldRows
	// The table maps of the statement in hand.
	mapped []mappedTable
	// Nil until a write in statement format needs it.
	storedCode storedCode

	events     builder
	old, new   row
	inflater   *zstd.Decoder
	inflated   bytes.Buffer
	compressed bytes.Reader
}

// Follow feeds every change after a position to log, until ctx ends or it fails.
func (s *Source) Follow(ctx context.Context, text string, version uint64, log ingest.Log) error {
	from, err := parsePosition(text)
	if err != nil {
		return err
	}
	srv, err := s.connect(ctx)
	if err != nil {
		return err
	}
	srv.close() // from here on, each connection checks whom it has reached
	if srv.identity() != from.Server {
		return errOtherServer
	}
	ctx, stop := context.WithCancelCause(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop(nil)

	f, err := newFollower(ctx, s, srv, from, version, log)
	if err != nil {
		return err
	}
	defer f.inflater.Close()
	if err := f.probe(); err != nil {
		return err
	}
	watchers.Go(func() { stop(f.keepProbing()) })

	err = s.dumpFrom(ctx, srv, from.point, f.visit)
	if hasCode(err, gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG) {
		return fmt.Errorf("%w; if this goes on, %s is damaged: purge the binary logs up to the next one, and %s", err, f.at.File, fault.RepairCommand)
	}
	return err
}

func newFollower(ctx context.Context, s *Source, srv *server, from position, version uint64, log ingest.Log) (*follower, error) {
	f := &follower{
		ctx: ctx, source: s, srv: srv, log: log,
		at: from.point, boundary: from.point, created: from.Created, version: version,
		layouts:  layouts{cache: map[string]*layout{}, orders: ungroupOrders(from.Columns), lastReordered: map[string]point{}},
		progress: progress{offered: from.String(), offeredVersion: version},
		prepared: map[string]*heldRows{},
	}
	for _, xid := range from.Prepared {
		f.prepared[xid] = new(heldRows)
	}
	var err error
	if f.gtids, err = newGTIDs(srv.flavor(), from.GTIDs); err != nil {
		return nil, err
	}
	f.inflater, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	return f, err
}

func (f *follower) visit(d *dump, e *event) error {
	switch {
	case d.created == 0:
		return nil // between two files
	case e.kind == replication.FORMAT_DESCRIPTION_EVENT:
		if d.at.File == f.at.File && d.created != f.created {
			return errLogReset
		}
		f.created = d.created
	}
	f.at = d.at
	var err error
	if e.damaged {
		err = f.unreadable("", e, unreadablef("check the server's disk", "the event at %s fails its checksum", f.at))
	} else {
		err = f.handle(e)
	}
	if err == nil && !f.tx.open {
		if f.at.Offset <= lastStartOffset {
			f.boundary = f.at
		}
		f.report(e.kind == replication.HEARTBEAT_EVENT)
	}
	return err
}

func (f *follower) handle(e *event) error {
	switch {
	case opensTransaction(e.kind):
		return f.begin(e)
	case isQuery(e.kind):
		return f.query(e)
	}
	if format, isRows := rowsFormatOf(e.kind); isRows {
		return f.rowsEvent(e, format)
	}
	switch e.kind {
	case replication.TABLE_MAP_EVENT:
		return f.mapTable(e)
	case replication.XID_EVENT:
		return f.commit()
	case replication.XA_PREPARE_LOG_EVENT:
		return f.prepare(e)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return f.inflate(e)
	case replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_GTID_LIST_EVENT:
		return f.gtids.addEarlierFiles(e)
	case replication.INCIDENT_EVENT:
		return f.unreadable("", e, unreadablef("", "the server reports at %s that changes are missing from its log", f.at))
	}
	if e.flags&replication.LOG_EVENT_IGNORABLE_F != 0 || slices.Contains(harmlessEvents, e.kind) {
		return nil
	}
	return f.unreadable("", e, unreadablef(upgrade, "the event at %s has the unknown type %d", f.at, e.kind))
}

// harmlessEvents change no rows by themselves.
var harmlessEvents = []replication.EventType{
	replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2, replication.FORMAT_DESCRIPTION_EVENT, replication.STOP_EVENT,
	replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.ROWS_QUERY_EVENT, replication.IGNORABLE_EVENT,
	replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
	replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
	replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
	replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
}

// inflate handles a compressed transaction one event at a time, so that only
// its compressed form is in memory at once.
func (f *follower) inflate(e *event) error {
	const endOfHeader, algorithmField = 0, 2
	c := cursor{rest: e.body}
	var algorithm uint64
	for field := c.packed(); field != endOfHeader; field = c.packed() {
		if value := (cursor{rest: c.take(c.packed())}); field == algorithmField {
			algorithm = value.packed()
		}
	}
	f.compressed.Reset(c.rest)
	var events io.Reader = &f.compressed
	var err error
	if algorithm != replication.NONE {
		events, err = f.inflater, f.inflater.Reset(&f.compressed)
	}
	for err == nil && !c.short {
		var inner event
		if inner, err = f.readInner(events); err == nil {
			if err := f.handle(&inner); err != nil {
				return err
			}
		}
	}
	if !f.tx.open {
		return nil
	}
	if err := f.unreadable("", e, unreadablef(f.srv.setting("binlog_transaction_compression", "OFF"), "the compressed transaction at %s cannot be read", f.at)); err != nil {
		return err
	}
	return f.commit()
}

func (f *follower) readInner(events io.Reader) (event, error) {
	const kindAt, sizeAt, flagsAt = 4, 9, 17
	f.inflated.Reset()
	if _, err := io.CopyN(&f.inflated, events, replication.EventHeaderSize); err != nil {
		return event{}, err
	}
	size := int64(binary.LittleEndian.Uint32(f.inflated.Bytes()[sizeAt:]))
	if _, err := io.CopyN(&f.inflated, events, size-replication.EventHeaderSize); err != nil {
		return event{}, err
	}
	raw := f.inflated.Bytes()
	return event{
		kind: replication.EventType(raw[kindAt]), flags: binary.LittleEndian.Uint16(raw[flagsAt:]),
		seconds: binary.LittleEndian.Uint32(raw), body: raw[replication.EventHeaderSize:],
	}, nil
}

// unreadablef describes lost changes, and what keeps it from happening again.
func unreadablef(prevention, cause string, args ...any) *fault.Halt {
	if prevention != "" {
		prevention += ", then "
	}
	return fault.UnreadableWrite.Haltf(prevention+fault.RepairCommand, cause, args...)
}

// unreadable reports a problem with an event, which may stand outside any transaction.
func (f *follower) unreadable(table string, e *event, problem *fault.Halt) error {
	if !f.tx.open {
		f.tx.millis = int64(e.seconds) * 1000
	}
	return f.giveUp(table, problem)
}

// giveUp first gives the rows before the problem, which the copy that follows a pardon must outrank.
func (f *follower) giveUp(table string, problem *fault.Halt) error {
	if !f.tx.xa {
		if err := f.releaseEarly(); err != nil {
			return err
		}
	}
	return f.refuse(table, problem)
}

func (f *follower) refuse(table string, problem *fault.Halt) error {
	return f.log.Unreadable(table, f.reserve(schema.CopyVersions), time.UnixMilli(f.tx.millis), problem)
}

// reserve returns the first of n versions that belong to no row.
func (f *follower) reserve(n uint64) uint64 {
	first := f.version + versionStep
	f.version = first + n
	return first
}
