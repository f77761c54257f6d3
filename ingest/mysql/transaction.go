package mysql

import (
	"slices"
	"strings"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// Rows are held until their commit, because the log can take back rows that it has shown.
const (
	// Beyond this size a plain transaction's rows are given as they come. Its
	// rollback is logged only if it also wrote to a table without transactions.
	plainHeldBytes = 1 << 20
	// The bound where a rollback is to be expected: after a savepoint, and for all XA transactions together.
	maxHeldBytes = 32 << 20
)

// transaction is the one being read.
type transaction struct {
	open bool
	// Whether it lasts until a commit, rather than for one statement.
	multiStatement bool
	millis         int64
	// Whether rows, and among them deletes, were given to the log.
	gave, deleted bool

	xa         bool
	xid        string
	held       heldRows
	savepoints []savepoint
}

type savepoint struct {
	name string
	// How many events were held before it.
	held int
}

type heldRows struct {
	events []rowsEvent
	bytes  int
	// Room for the events' data, so that small transactions allocate nothing.
	room []byte
	// Whether events were dropped for want of room.
	overflowed bool
}

func (h *heldRows) empty() bool { return len(h.events) == 0 && !h.overflowed }

func (h *heldRows) add(rows rowsEvent) {
	const overhead, roomSize = 64, 16 << 10
	if h.room == nil {
		h.room, h.bytes = make([]byte, 0, roomSize), h.bytes+roomSize
	}
	if start := len(h.room); len(rows.data) <= cap(h.room)-start {
		h.room = append(h.room, rows.data...)
		rows.data = h.room[start:]
	} else {
		rows.data = slices.Clone(rows.data)
	}
	h.events, h.bytes = append(h.events, rows), h.bytes+len(rows.data)+overhead
}

func (h *heldRows) reset() {
	clear(h.events)
	*h = heldRows{events: h.events[:0], room: h.room[:0]}
}

func (f *follower) begin(e *event) error {
	if f.tx.open { // its end was damaged, and has been pardoned
		if err := f.commit(); err != nil {
			return err
		}
	}
	opened, err := f.gtids.add(e)
	f.tx.open, f.tx.multiStatement, f.tx.xa, f.tx.millis = true, opened.begins, opened.xa, opened.millis
	if err != nil {
		return f.giveUp("", unreadablef(upgrade, "the GTID at %s cannot be read", f.at))
	}
	return nil
}

func (f *follower) commit() error {
	err := f.release(&f.tx.held)
	if err == nil {
		f.end()
	}
	return err
}

func (f *follower) end() {
	if f.tx.deleted {
		f.log.EndTransaction()
	}
	f.lastCommit, f.tx, f.mapped = f.tx.millis, transaction{held: f.tx.held}, f.mapped[:0]
}

func (f *follower) hold(rows rowsEvent) error {
	held := &f.tx.held
	if held.overflowed {
		return nil
	}
	held.add(rows)
	switch {
	case f.tx.xa:
		total := held.bytes
		for _, other := range f.prepared {
			total += other.bytes
		}
		if total > maxHeldBytes {
			*held, f.tx.savepoints = heldRows{overflowed: true}, nil
		}
	case held.bytes > maxHeldBytes, held.bytes > plainHeldBytes && len(f.tx.savepoints) == 0:
		return f.releaseEarly()
	}
	return nil
}

func (f *follower) releaseEarly() error {
	f.tx.savepoints = nil
	return f.release(&f.tx.held)
}

func (f *follower) release(held *heldRows) error {
	defer held.reset()
	if held.overflowed {
		return f.refuse("", unreadablef("", "the XA transaction committed at %s changed more than %d MiB of message rows", f.at, maxHeldBytes>>20))
	}
	for _, rows := range held.events {
		if err := f.apply(rows); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) prepare(e *event) error {
	if onePhase := len(e.body) > 0 && e.body[0] != 0; onePhase {
		return f.commit()
	}
	f.prepared[f.tx.xid], f.tx.held = new(f.tx.held), heldRows{}
	f.end()
	return nil
}

func (f *follower) query(e *event) error {
	s := parseQueryEvent(e, f.srv.scope)
	if !f.tx.open {
		f.tx.open, f.tx.millis = true, int64(e.seconds)*1000
	}
	var err error
	switch s.verb {
	case begins, startsXA:
		f.tx.multiStatement, f.tx.xa = true, s.verb == startsXA
	case endsXA:
		f.tx.xid = s.name
	case commits:
		f.tx.multiStatement = false
	case rollsBack:
		f.tx.held, f.tx.multiStatement = heldRows{}, false
		err = f.checkTakenBack()
	case setsSavepoint:
		f.tx.savepoints = append(f.tx.savepoints, savepoint{s.name, len(f.tx.held.events)})
	case rollsBackToSavepoint:
		err = f.rollBackTo(s.name)
	case commitsXA, rollsBackXA:
		err = f.settleXA(s)
	case writes, calls:
		err = f.checkWrite(s)
	case undecodable:
		err = f.giveUp("", unreadablef(upgrade, "the statement at %s cannot be read", f.at))
	case defines:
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
			f.tx.held.events, f.tx.savepoints = f.tx.held.events[:point.held], f.tx.savepoints[:i+1]
			return nil
		}
	}
	// A savepoint set before anything was written is not logged.
	f.tx.held.events, f.tx.savepoints = nil, nil
	return f.checkTakenBack()
}

func (f *follower) checkTakenBack() error {
	if !f.tx.gave {
		return nil
	}
	return f.giveUp("", unreadablef("keep tables without transactions out of transactions that write messages",
		"the transaction at %s rolled back message rows that the log had already shown", f.at))
}

func (f *follower) settleXA(s statement) error {
	held, seen := f.prepared[s.name]
	delete(f.prepared, s.name)
	f.tx.multiStatement = false
	switch {
	case s.verb == rollsBackXA:
		f.tx.held = heldRows{}
		return nil
	case !seen:
		return f.giveUp("", unreadablef("", "the XA transaction committed at %s was prepared before the reading began", f.at))
	}
	return f.release(held)
}

// checkWrite stops at a write in statement format that may have changed a message table.
func (f *follower) checkWrite(s statement) (err error) {
	problem := func(what string) *fault.Halt {
		return unreadablef(f.srv.setting("binlog_format", "ROW")+", reconnect the client that wrote it",
			"a write to %s at %s was logged as a statement, without its rows", what, f.at)
	}
	for _, change := range s.effects {
		if err := f.giveUp(change.table, problem(change.table)); err != nil {
			return err
		}
	}
	if f.storedCode == nil {
		if f.storedCode, err = loadStoredCode(f.ctx, f.source.db, f.srv.scope); err != nil {
			return err
		}
	}
	if f.storedCode.mayWriteMessages(s, f.srv.scope) {
		return f.giveUp("", problem("a trigger, routine or view that may reach message tables"))
	}
	return nil
}

// define follows a change of schema.
func (f *follower) define(s statement) error {
	f.storedCode = nil
	for _, change := range s.effects {
		f.forget(change.table)
		switch change.action {
		case emptied, removed:
			if change.action == removed {
				delete(f.orders, change.table)
			}
			f.log.Emptied(change.table, f.reserve(versionStep), time.UnixMilli(f.tx.millis))
		case untraceable:
			if err := f.stopAtUntraceable(change.table); err != nil {
				return err
			}
		case converted:
			if f.srv.isMySQLFrom("8.0.1") {
				break
			}
			// Other servers need not log character sets, so rows that were unread at the change were misread.
			fallthrough
		case filled:
			// The copy must find the table, and the statement was logged before it committed.
			if _, err := f.source.Head(f.ctx); err != nil {
				return err
			}
			f.log.Filled(change.table, f.reserve(schema.CopyVersions))
		case reordered:
			f.orders.set(change.table, nil)
		case created:
			columns := change.columns
			if change.like != "" {
				columns = f.orders.get(change.like)
			}
			if known := f.orders.get(change.table); change.maybe && (known == nil || !startsWith(columns, known)) {
				columns = nil
			}
			f.orders.set(change.table, columns)
		}
	}
	return nil
}
