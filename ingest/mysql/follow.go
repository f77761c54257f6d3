package mysql

import (
	"context"
	"fmt"
	"sync"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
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
	// Nil if the log takes no optional tables.
	optional ingest.OptionalLog

	// The end of the event in hand, and the last boundary at which a dump can start.
	at, boundary binlog.Point
	// When at.File was begun.
	created uint32
	version uint64
	gtids   *binlog.GTIDs

	layouts
	progress
	tx transaction
	// The XA transactions that await their verdict.
	prepared map[string]*bufferedRows
	// The table maps of the statement in hand.
	mapped []mappedTable
	// Nil until a write in statement format needs it.
	storedCode sqltext.StoredCode

	events   builder
	old, new binlog.Image
	inflater binlog.Inflater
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
	if err := f.probe(); err != nil {
		return err
	}
	watchers.Go(func() { stop(f.keepProbing()) })

	err = s.serverLog(ctx, srv).Read(ctx, from.Point, f.visit)
	if hasCode(err, gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG) {
		return fmt.Errorf("%w; if this goes on, %s is damaged: purge the binary logs up to the next one, and %s", err, f.at.File, fault.RepairCommand)
	}
	return err
}

func newFollower(ctx context.Context, s *Source, srv *server, from position, version uint64, log ingest.Log) (*follower, error) {
	f := &follower{
		ctx: ctx, source: s, srv: srv, log: log,
		at: from.Point, boundary: from.Point, created: from.Created, version: version,
		layouts:  layouts{cache: map[string]*layout{}, orders: ungroupOrders(from.Columns), lastReordered: map[string]binlog.Point{}},
		progress: progress{offered: from.String(), offeredVersion: version},
		prepared: map[string]*bufferedRows{},
		old:      binlog.Image{Values: make(row, fieldCount)}, new: binlog.Image{Values: make(row, fieldCount)},
	}
	f.optional, _ = log.(ingest.OptionalLog)
	for _, xid := range from.Prepared {
		f.prepared[xid] = new(bufferedRows)
	}
	var err error
	f.gtids, err = binlog.ParseGTIDs(srv.mariaDB, from.GTIDs)
	return f, err
}

func (f *follower) visit(d *binlog.Dump, e *binlog.Event) error {
	switch {
	case d.Created == 0:
		return nil // between two files
	case e.Kind == replication.FORMAT_DESCRIPTION_EVENT:
		if d.At.File == f.at.File && d.Created != f.created {
			return binlog.ErrLogReset
		}
		f.created = d.Created
	}
	f.at = d.At
	var err error
	if e.Damaged {
		err = f.unreadable("", e, unreadablef("check the server's disk", "the event at %s fails its checksum", f.at))
	} else {
		err = f.handle(e)
	}
	if err == nil && !f.tx.open {
		if f.at.Offset <= binlog.LastStartOffset {
			f.boundary = f.at
		}
		f.report(e.Kind == replication.HEARTBEAT_EVENT)
		if watch, isWatch := f.log.(*pointLog); isWatch {
			watch.passed(f.at)
		}
	}
	return err
}

func (f *follower) handle(e *binlog.Event) error {
	switch {
	case e.OpensTransaction():
		return f.begin(e)
	case e.IsQuery():
		return f.query(e)
	}
	if rows, isRows := e.Rows(); isRows {
		return f.rowsEvent(e, rows)
	}
	switch e.Kind {
	case replication.TABLE_MAP_EVENT:
		return f.mapTable(e)
	case replication.XID_EVENT:
		return f.commit()
	case replication.XA_PREPARE_LOG_EVENT:
		return f.prepare(e)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return f.inflate(e)
	case replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_GTID_LIST_EVENT:
		return f.gtids.AddEarlierFiles(e)
	case replication.INCIDENT_EVENT:
		return f.unreadable("", e, unreadablef("", "the server reports at %s that changes are missing from its log", f.at))
	}
	if e.IsHarmless() {
		return nil
	}
	return f.unreadable("", e, unreadablef(upgrade, "the event at %s has the unknown type %d", f.at, e.Kind))
}

// inflate handles a compressed transaction, which is damaged if it does not end.
func (f *follower) inflate(e *binlog.Event) error {
	if err := f.inflater.Each(e, f.handle); err != nil || !f.tx.open {
		return err
	}
	if err := f.unreadable("", e, unreadablef(f.srv.setting("binlog_transaction_compression", "OFF"), "the compressed transaction at %s cannot be read", f.at)); err != nil {
		return err
	}
	return f.commit()
}

// unreadablef describes lost changes, and what keeps it from happening again.
func unreadablef(prevention, cause string, args ...any) *fault.Halt {
	if prevention != "" {
		prevention += ", then "
	}
	return fault.UnreadableWrite.Haltf(prevention+fault.RepairCommand, cause, args...)
}

// unreadable reports a problem with an event, which may stand outside any transaction.
func (f *follower) unreadable(table string, e *binlog.Event, problem *fault.Halt) error {
	if !f.tx.open {
		f.tx.millis = int64(e.Seconds) * 1000
	}
	return f.giveUp(table, problem)
}

// giveUp first gives the rows before the problem, which the copy that follows a repair must outrank.
func (f *follower) giveUp(table string, problem *fault.Halt) error {
	if !f.tx.xa {
		if err := f.flushEarly(); err != nil {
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
