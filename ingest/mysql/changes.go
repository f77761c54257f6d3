package mysql

import (
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"wfarchive/ingest"
	"wfarchive/schema"
)

const tableIDSize = 6

// rowsFormat says what a kind of rows event holds.
type rowsFormat struct {
	// An insert has only new images, a delete only old ones.
	old, new                           bool
	extraData, compressed, jsonPatches bool
}

var rowsFormats = [256]rowsFormat{
	replication.WRITE_ROWS_EVENTv1:                      {new: true},
	replication.UPDATE_ROWS_EVENTv1:                     {old: true, new: true},
	replication.DELETE_ROWS_EVENTv1:                     {old: true},
	replication.WRITE_ROWS_EVENTv2:                      {new: true, extraData: true},
	replication.UPDATE_ROWS_EVENTv2:                     {old: true, new: true, extraData: true},
	replication.DELETE_ROWS_EVENTv2:                     {old: true, extraData: true},
	replication.PARTIAL_UPDATE_ROWS_EVENT:               {old: true, new: true, extraData: true, jsonPatches: true},
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {new: true, compressed: true},
	replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {old: true, new: true, compressed: true},
	replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {old: true, compressed: true},
}

func rowsFormatOf(kind replication.EventType) (rowsFormat, bool) {
	format := rowsFormats[kind]
	return format, format.old || format.new
}

type mappedTable struct {
	id     uint64
	layout *layout
}

// rowsEvent holds changes to one message table.
type rowsEvent struct {
	layout *layout
	format rowsFormat
	// From the number of columns on.
	data []byte
}

func (f *follower) mapTable(e *event) error {
	c := cursor{rest: e.body}
	l, err := f.layoutOf(e.body)
	f.mapped = append(f.mapped, mappedTable{c.uint(tableIDSize), l})
	return err
}

func (f *follower) rowsEvent(e *event, format rowsFormat) error {
	c := cursor{rest: e.body}
	id, flags := c.uint(tableIDSize), c.uint(2)
	if format.extraData {
		c.take(c.uint(2) - 2) // the size counts itself
	}
	var l *layout
	for _, table := range f.mapped {
		if table.id == id {
			l = table.layout
		}
	}
	if flags&replication.RowsEventStmtEndFlag != 0 {
		f.mapped = f.mapped[:0]
	}
	// A statement may end with an event that has no rows and names no table.
	const emptySize = 3
	switch {
	case l == nil && len(c.rest) > emptySize:
		return f.unreadable("", e, unreadablef("", "the rows at %s belong to no known table", f.at))
	case l == nil || l.table == "":
		f.version += replication.EventHeaderSize + uint64(len(e.body))
		return nil
	}
	return f.hold(rowsEvent{layout: l, format: format, data: c.rest})
}

// apply gives an event's rows to the log. Each image's version is its offset
// in the running count of bytes, so it does not depend on where reading began.
func (f *follower) apply(rows rowsEvent) error {
	l, format := rows.layout, rows.format
	f.version += replication.EventHeaderSize
	if l.problem != nil {
		return f.refuse(l.table, l.problem)
	}
	c := cursor{rest: rows.data}
	if c.packed() != uint64(len(l.columns)) {
		return f.damagedRows(l)
	}
	oldForm := readImageForm(&c, len(l.columns))
	newForm := oldForm
	if format.old && format.new {
		newForm = readImageForm(&c, len(l.columns))
	}
	if format.compressed {
		var err error
		c.rest, err = gomysql.DecompressMariadbData(c.rest)
		c.short = c.short || err != nil
	}
	if c.short {
		return f.damagedRows(l)
	}
	if !oldForm.holdsAllFields(l.columns) || !newForm.holdsAllFields(l.columns) {
		return f.refuse(l.table, unreadablef(f.srv.setting("binlog_row_image", "FULL")+", reconnect the client that wrote it",
			"a change to %s at %s was logged with only some of its columns", l.table, f.at))
	}
	for len(c.rest) > 0 {
		var oldVersion, newVersion uint64
		if format.old {
			oldVersion = f.readImage(&f.old, &c, l, oldForm)
		}
		if format.jsonPatches {
			skipJSONOptions(&c, l.columns)
		}
		if format.new {
			newVersion = f.readImage(&f.new, &c, l, newForm)
		}
		if c.short {
			return f.damagedRows(l)
		}
		f.tx.gave = true
		give := f.giveDelivery
		if l.kind == schema.BodyTable {
			give = f.giveBody
		}
		if err := give(l, oldVersion, newVersion); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) damagedRows(l *layout) error {
	return f.refuse(l.table, unreadablef("", "the rows of %s at %s do not match their description", l.table, f.at))
}

func (f *follower) readImage(r *row, c *cursor, l *layout, form imageForm) (version uint64) {
	version, before := f.version, len(c.rest)
	r.readImage(c, l.columns, form)
	f.version += uint64(max(before-len(c.rest), versionStep))
	return version
}

// giveBody takes the version 0 for an image that the change does not have.
// An update to or from a recall deletes nothing: the recall outranks the rest.
func (f *follower) giveBody(l *layout, oldVersion, newVersion uint64) error {
	var body *schema.Body
	if newVersion != 0 {
		body = f.events.body(&f.new, newVersion)
	}
	if oldVersion != 0 {
		old := f.events.body(&f.old, oldVersion)
		if body == nil || body.Mid != old.Mid || body.Conversation() != old.Conversation() {
			if err := f.log.DeleteBody(old, f.deletion(l)); err != nil || body == nil {
				return err
			}
		}
	}
	return f.log.PutBody(body)
}

func (f *follower) giveDelivery(l *layout, oldVersion, newVersion uint64) error {
	var delivery *schema.Delivery
	if newVersion != 0 {
		delivery = f.events.delivery(l.kind, &f.new, newVersion)
	}
	if oldVersion != 0 {
		old := f.events.delivery(l.kind, &f.old, oldVersion)
		if delivery == nil || delivery.Mid != old.Mid || delivery.User != old.User || delivery.Conversation() != old.Conversation() ||
			schema.IsPlaceholder(delivery.ContentType) != schema.IsPlaceholder(old.ContentType) {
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
	at, age := time.UnixMilli(f.tx.millis).UTC(), new(f.old.age(l.kind))
	return ingest.Deletion{Table: l.table, At: at, Age: age, KeptFrom: at.AddDate(0, -schema.WildfireKeepsMonths, 0)}
}
