package mysql

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/ingest/mysql/sqltext"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// Rows are buffered until their commit, because the log can take back rows that it has shown.
const (
	// Beyond this size a plain transaction's rows are given as they come. Its
	// rollback is logged only if it also wrote to a table without transactions.
	plainBufferBytes = 1 << 20
	// The bound where a rollback is to be expected: after a savepoint, and for all XA transactions together.
	maxBufferBytes = 32 << 20
)

// transaction is the one being read.
type transaction struct {
	open bool
	// Whether it lasts until a commit, rather than for one statement.
	multiStatement bool
	millis         int64
	// Whether rows, and among them deletes, were given to the log.
	gave, deleted bool
	// Rows of optional tables count apart.
	gaveOptional bool

	xa         bool
	xid        string
	buffered   bufferedRows
	savepoints []savepoint
}

type savepoint struct {
	name string
	// How many events were buffered before it.
	buffered int
}

type bufferedRows struct {
	events []rowsEvent
	bytes  int
	// Room for the events' data, so that small transactions allocate nothing.
	room []byte
	// Whether events were dropped for want of room.
	overflowed bool
}

func (h *bufferedRows) empty() bool { return len(h.events) == 0 && !h.overflowed }

func (h *bufferedRows) add(rows rowsEvent) {
	const overhead, roomSize = 64, 16 << 10
	if h.room == nil {
		h.room, h.bytes = make([]byte, 0, roomSize), h.bytes+roomSize
	}
	if start := len(h.room); len(rows.Data) <= cap(h.room)-start {
		h.room = append(h.room, rows.Data...)
		rows.Data = h.room[start:]
	} else {
		rows.Data = slices.Clone(rows.Data)
	}
	h.events, h.bytes = append(h.events, rows), h.bytes+len(rows.Data)+overhead
}

func (h *bufferedRows) reset() {
	clear(h.events)
	*h = bufferedRows{events: h.events[:0], room: h.room[:0]}
}

func (f *follower) begin(e *binlog.Event) error {
	if f.tx.open { // its end was damaged, and a repair has allowed that
		if err := f.commit(); err != nil {
			return err
		}
	}
	opened, err := f.gtids.Add(e)
	f.tx.open, f.tx.multiStatement, f.tx.xa, f.tx.millis = true, opened.Begins, opened.XA, opened.Millis
	if err != nil {
		return f.giveUp("", unreadablef(upgrade, "the GTID at %s cannot be read", f.at))
	}
	return nil
}

func (f *follower) commit() error {
	err := f.flush(&f.tx.buffered)
	if err == nil {
		f.end()
	}
	return err
}

func (f *follower) end() {
	if f.tx.deleted {
		f.log.EndTransaction()
	}
	f.lastCommit = f.tx.millis
	f.tx, f.mapped = transaction{buffered: f.tx.buffered}, f.mapped[:0]
}

func (f *follower) buffer(rows rowsEvent) error {
	buffered := &f.tx.buffered
	if buffered.overflowed {
		return nil
	}
	buffered.add(rows)
	switch {
	case f.tx.xa:
		total := buffered.bytes
		for _, other := range f.prepared {
			total += other.bytes
		}
		if total > maxBufferBytes {
			*buffered, f.tx.savepoints = bufferedRows{overflowed: true}, nil
		}
	case buffered.bytes > maxBufferBytes, buffered.bytes > plainBufferBytes && len(f.tx.savepoints) == 0:
		return f.flushEarly()
	}
	return nil
}

func (f *follower) flushEarly() error {
	f.tx.savepoints = nil
	return f.flush(&f.tx.buffered)
}

func (f *follower) flush(buffered *bufferedRows) error {
	defer buffered.reset()
	if buffered.overflowed {
		return f.refuse("", unreadablef("", "the XA transaction committed at %s changed more than %d MiB of message rows", f.at, maxBufferBytes>>20))
	}
	for _, rows := range buffered.events {
		if err := f.apply(rows); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) prepare(e *binlog.Event) error {
	if onePhase := len(e.Body) > 0 && e.Body[0] != 0; onePhase {
		return f.commit()
	}
	f.prepared[f.tx.xid], f.tx.buffered = new(f.tx.buffered), bufferedRows{}
	f.end()
	return nil
}

func (f *follower) query(e *binlog.Event) error {
	s := f.srv.statementOf(e)
	if !f.tx.open {
		f.tx.open, f.tx.millis = true, int64(e.Seconds)*1000
	}
	var err error
	switch s.Verb {
	case sqltext.Begins, sqltext.StartsXA:
		f.tx.multiStatement, f.tx.xa = true, s.Verb == sqltext.StartsXA
	case sqltext.EndsXA:
		f.tx.xid = s.Name
	case sqltext.Commits:
		f.tx.multiStatement = false
	case sqltext.RollsBack:
		f.tx.buffered, f.tx.multiStatement = bufferedRows{}, false
		err = f.checkTakenBack()
	case sqltext.SetsSavepoint:
		f.tx.savepoints = append(f.tx.savepoints, savepoint{s.Name, len(f.tx.buffered.events)})
	case sqltext.RollsBackToSavepoint:
		err = f.rollBackTo(s.Name)
	case sqltext.CommitsXA, sqltext.RollsBackXA:
		err = f.finishXA(s)
	case sqltext.Writes, sqltext.Calls:
		err = f.checkWrite(s)
	case sqltext.Undecodable:
		err = f.giveUp("", unreadablef(upgrade, "the statement at %s cannot be read", f.at))
	case sqltext.Defines:
		err = f.define(s)
	}
	if err != nil || f.tx.multiStatement {
		return err
	}
	return f.commit()
}

func (f *follower) rollBackTo(name string) error {
	for i, point := range slices.Backward(f.tx.savepoints) {
		if strings.EqualFold(point.name, name) {
			f.tx.buffered.events, f.tx.savepoints = f.tx.buffered.events[:point.buffered], f.tx.savepoints[:i+1]
			return nil
		}
	}
	// A savepoint set before anything was written is not logged.
	f.tx.buffered.events, f.tx.savepoints = nil, nil
	return f.checkTakenBack()
}

func (f *follower) checkTakenBack() error {
	if f.tx.gaveOptional {
		f.miss("")
	}
	if !f.tx.gave {
		return nil
	}
	return f.giveUp("", unreadablef("keep tables without transactions out of transactions that write messages",
		"the transaction at %s rolled back message rows that the log had already shown", f.at))
}

func (f *follower) finishXA(s sqltext.Statement) error {
	buffered, seen := f.prepared[s.Name]
	delete(f.prepared, s.Name)
	f.tx.multiStatement = false
	switch {
	case s.Verb == sqltext.RollsBackXA:
		f.tx.buffered = bufferedRows{}
		return nil
	case !seen:
		return f.giveUp("", unreadablef("", "the XA transaction committed at %s was prepared before the reading began", f.at))
	}
	return f.flush(buffered)
}

// checkWrite stops at a write in statement format that may have changed a message table.
func (f *follower) checkWrite(s sqltext.Statement) error {
	problem := func(what string) *fault.Halt {
		return unreadablef(f.srv.setting("binlog_format", "ROW")+", reconnect the client that wrote it",
			"a write to %s at %s was logged as a statement, without its rows", what, f.at)
	}
	for _, change := range s.Effects {
		if f.missEffect(change) {
			continue
		}
		if err := f.giveUp(change.Table, problem(change.Table)); err != nil {
			return err
		}
	}
	if f.storedCode == nil {
		rows, err := query(f.ctx, f.source.db, sqltext.StoredCodeQuery)
		if err != nil {
			return fmt.Errorf("list triggers, routines and views: %w", err)
		}
		messages := f.srv.Scope
		messages.Tables = allTables
		f.storedCode = sqltext.ParseStoredCode(rows, messages)
	}
	if f.storedCode.MayWrite(s, f.srv.Scope) {
		return f.giveUp("", problem("a trigger, routine or view that may reach message tables"))
	}
	return nil
}

// define follows a change of schema.
func (f *follower) define(s sqltext.Statement) error {
	f.storedCode = nil
	for _, change := range s.Effects {
		f.forget(change.Table)
		f.orders.follow(change)
		if f.missEffect(change) {
			continue
		}
		switch change.Action {
		case sqltext.Removed, sqltext.Emptied:
			f.log.Emptied(change.Table, f.reserve(versionStep), time.UnixMilli(f.tx.millis))
		case sqltext.Trimmed:
			f.log.Trimmed(change.Table, f.reserve(versionStep), time.UnixMilli(f.tx.millis), change.Below)
		case sqltext.Untraceable:
			// This stops where versioning is dropped too, so that the copy after a repair outranks every row logged with it.
			problem := unreadablef("remove what `wfarchive doctor` names",
				"%s has had system versioning or a cascading foreign key, by the statement at %s, so the log does not show its changes truly", change.Table, f.at)
			if err := f.giveUp(change.Table, problem); err != nil {
				return err
			}
		case sqltext.Converted:
			if f.srv.isMySQLFrom("8.0.1") {
				break
			}
			// Other servers need not log character sets, so rows that were unread at the change were misread.
			fallthrough
		case sqltext.Filled:
			// The copy must find the table, and the statement was logged before it committed.
			if _, err := f.source.Head(f.ctx); err != nil {
				return err
			}
			f.log.Filled(change.Table, f.reserve(schema.CopyVersions))
		}
	}
	return nil
}
