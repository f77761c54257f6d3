package mysql

import (
	"bytes"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest"
	"wfarchive/ingest/mysql/binlog"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

type mappedTable struct {
	id     uint64
	layout *layout
}

// rowsEvent holds changes to one table.
type rowsEvent struct {
	layout *layout
	binlog.Rows
	// Those of an optional table, which takes them before its commit.
	versions schema.VersionRange
}

func (f *follower) mapTable(e *binlog.Event) error {
	l, err := f.layoutOf(e)
	f.mapped = append(f.mapped, mappedTable{e.TableID(), l})
	return err
}

func (f *follower) rowsEvent(e *binlog.Event, rows binlog.Rows) error {
	var l *layout
	for _, table := range f.mapped {
		if table.id == e.TableID() {
			l = table.layout
		}
	}
	if rows.EndsStatement {
		f.mapped = f.mapped[:0]
	}
	// A statement may end with an event that has no rows and names no table.
	const emptySize = 3
	switch {
	case l == nil && len(rows.Data) > emptySize:
		return f.unreadable("", e, unreadablef("", "the rows at %s belong to no known table", f.at))
	case l != nil && l.followed && l.optional == nil:
		return f.buffer(rowsEvent{layout: l, Rows: rows})
	}
	first := f.version
	f.version += replication.EventHeaderSize + uint64(len(e.Body))
	if l == nil || !l.followed {
		return nil
	}
	return f.buffer(rowsEvent{l, rows, schema.VersionRange{First: first, Last: f.version - 1}})
}

// apply gives an event's rows to the log. Each image's version is its offset
// in the running count of bytes, so it does not depend on where reading began.
// At version 1000, an update with images of 40 and 44 bytes gives them 1019 and
// 1059, after the event's header of 19, and leaves the count at 1103.
func (f *follower) apply(rows rowsEvent) error {
	l := rows.layout
	if l.optional != nil {
		return f.applyOptional(rows)
	}
	f.version += replication.EventHeaderSize
	if l.problem != nil {
		return f.refuse(l.table, l.problem)
	}
	err := rows.Each(l.columns, &f.old, &f.new, func() error {
		f.tx.gave = true
		oldVersion := f.takeVersion(&f.old)
		newVersion := f.takeVersion(&f.new)
		if l.kind == wildfire.BodyTable {
			return f.giveBody(l, oldVersion, newVersion)
		}
		return f.giveDelivery(l, oldVersion, newVersion)
	})
	switch {
	case errors.Is(err, binlog.ErrDamaged):
		return f.refuse(l.table, unreadablef("", "the rows of %s at %s do not match their description", l.table, f.at))
	case errors.Is(err, binlog.ErrPartial):
		return f.refuse(l.table, unreadablef(f.srv.setting("binlog_row_image", "FULL")+", reconnect the client that wrote it",
			"a change to %s at %s was logged with only some of its columns", l.table, f.at))
	}
	return err
}

// takeVersion returns 0 for an image that the change does not have.
func (f *follower) takeVersion(image *binlog.Image) (version uint64) {
	if image.Size > 0 {
		version = f.version
		f.version += uint64(max(image.Size, versionStep))
	}
	return version
}

// giveBody deletes nothing for an update to or from a recall: the recall outranks the rest.
func (f *follower) giveBody(l *layout, oldVersion, newVersion uint64) error {
	var body *schema.Body
	if newVersion != 0 {
		body = f.events.body(f.new.Values, newVersion)
		if wildfire.IsPlaceholder(body.ContentType) {
			body.EditedAt = f.tx.millis
		}
	}
	if oldVersion != 0 {
		old := f.events.body(f.old.Values, oldVersion)
		if body == nil || body.Mid != old.Mid || body.Conversation() != old.Conversation() {
			if err := f.log.DeleteBody(old, f.deletion(l)); err != nil || body == nil {
				return err
			}
		} else if !bytes.Equal(body.Data, old.Data) && !wildfire.IsPlaceholder(old.ContentType) {
			// What lands on a placeholder is no edit, but the original that its recall overtook.
			body.EditedAt = f.tx.millis
		}
	}
	return f.log.PutBody(body)
}

func (f *follower) giveDelivery(l *layout, oldVersion, newVersion uint64) error {
	var delivery *schema.Delivery
	if newVersion != 0 {
		delivery = f.events.delivery(l.kind, f.new.Values, newVersion)
	}
	if oldVersion != 0 {
		old := f.events.delivery(l.kind, f.old.Values, oldVersion)
		if delivery == nil || delivery.Mid != old.Mid || delivery.User != old.User || delivery.Conversation() != old.Conversation() ||
			wildfire.IsPlaceholder(delivery.ContentType) != wildfire.IsPlaceholder(old.ContentType) {
			if err := f.log.DeleteDelivery(old, f.deletion(l)); err != nil || delivery == nil {
				return err
			}
		}
	}
	return f.log.PutDelivery(delivery)
}

// deletion describes the end of the old image.
func (f *follower) deletion(l *layout) ingest.Deletion {
	f.tx.deleted = true
	at, age := time.UnixMilli(f.tx.millis).UTC(), row(f.old.Values).age()
	return ingest.Deletion{Table: l.table, At: at, Age: age, KeptFrom: at.AddDate(0, -wildfire.KeepsMonths, 0)}
}
