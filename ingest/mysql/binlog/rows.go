package binlog

import (
	"errors"
	"math/bits"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// ErrPartial means that an image lacks a column that has a Slot.
var ErrPartial = errors.New("the rows lack columns")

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

// Rows is an event that changes rows of one table.
type Rows struct {
	// Data runs from the number of columns on. It shares the event's bytes.
	Data []byte
	// EndsStatement means that the table maps before it are void.
	EndsStatement bool
	format        rowsFormat
}

// Rows reports false for any other kind of event.
func (e *Event) Rows() (Rows, bool) {
	format := rowsFormats[e.Kind]
	if !format.old && !format.new {
		return Rows{}, false
	}
	c := cursor{rest: e.Body}
	c.take(tableIDSize)
	flags := c.uint(2)
	if format.extraData {
		c.take(c.uint(2) - 2) // the size counts itself
	}
	return Rows{Data: c.rest, EndsStatement: flags&replication.RowsEventStmtEndFlag != 0, format: format}, true
}

// Value is a number, or borrowed text. NULL is zero or empty.
type Value struct {
	Number int64
	Text   []byte
}

// Image is a row before or after a change.
type Image struct {
	// Values is indexed by Slot. The caller makes it.
	Values []Value
	// Size counts its bytes in the log. It is 0 for an insert's old image and a delete's new one.
	Size int
}

// Each decodes one change after another into the two images, and calls visit for each.
func (r Rows) Each(columns []Column, before, after *Image, visit func() error) error {
	c := cursor{rest: r.Data}
	if c.packed() != uint64(len(columns)) {
		return ErrDamaged
	}
	oldForm := readImageForm(&c, len(columns))
	newForm := oldForm
	if r.format.old && r.format.new {
		newForm = readImageForm(&c, len(columns))
	}
	var err error
	if r.format.compressed {
		c.rest, err = gomysql.DecompressMariadbData(c.rest)
	}
	if c.short || err != nil {
		return ErrDamaged
	}
	if !oldForm.fillsSlots(columns) || !newForm.fillsSlots(columns) {
		return ErrPartial
	}
	before.Size, after.Size = 0, 0
	for len(c.rest) > 0 && err == nil {
		if r.format.old {
			before.read(&c, columns, oldForm)
		}
		if r.format.jsonPatches {
			skipJSONOptions(&c, columns)
		}
		if r.format.new {
			after.read(&c, columns, newForm)
		}
		if c.short {
			return ErrDamaged
		}
		err = visit()
	}
	return err
}

// imageForm says which columns the images of one rows event hold.
type imageForm struct {
	present []byte
	count   int
}

func readImageForm(c *cursor, columns int) imageForm {
	form := imageForm{present: c.bitmap(columns)}
	for i, b := range form.present {
		if spare := (i+1)*8 - columns; spare > 0 {
			b <<= spare
		}
		form.count += bits.OnesCount8(b)
	}
	return form
}

// fillsSlots reports whether the images hold something, and every column that is wanted.
func (form imageForm) fillsSlots(columns []Column) bool {
	if form.count < len(columns) {
		for i := range columns {
			if columns[i].Slot != 0 && !isSet(form.present, i) {
				return false
			}
		}
	}
	return form.count > 0
}

// read sets c.short on damage.
func (image *Image) read(c *cursor, columns []Column, form imageForm) {
	values, start := image.Values, len(c.rest)
	clear(values)
	nulls := c.bitmap(form.count)
	nth := -1 // among the columns present
	for i := 0; i < len(columns) && !c.short; i++ {
		if !isSet(form.present, i) {
			continue
		}
		nth++
		if isSet(nulls, nth) {
			continue
		}
		col := &columns[i]
		size := col.size
		if col.prefix != 0 {
			size = c.uint(col.prefix)
		}
		switch value := c.take(size); {
		case col.Slot == 0 || c.short:
		case col.prefix == 0:
			values[col.Slot].Number = col.number(value)
		case col.toUTF8 != nil:
			values[col.Slot].Text = col.toUTF8(value)
		default:
			values[col.Slot].Text = value
		}
	}
	image.Size = start - len(c.rest)
}

// number decodes an integer, or a time as seconds.
func (col *Column) number(value []byte) int64 {
	switch col.Type {
	case gomysql.MYSQL_TYPE_DATETIME2:
		n := bigEndian(value[:5])
		months := n >> 22 & (1<<17 - 1)
		return CivilSeconds(months/13, months%13, n>>17&31, n>>12&31, n>>6&63, n&63)
	case gomysql.MYSQL_TYPE_DATETIME:
		n := littleEndian(value) // the digits YYYYMMDDhhmmss
		return CivilSeconds(n/1e10, n/1e8%100, n/1e6%100, n/1e4%100, n/100%100, n%100)
	case gomysql.MYSQL_TYPE_TIMESTAMP2:
		return int64(bigEndian(value[:4]))
	}
	n := int64(littleEndian(value))
	if spare := 64 - 8*len(value); !col.Unsigned {
		return n << spare >> spare
	}
	return n
}

// CivilSeconds reads a DATETIME as if it were UTC. MySQL's zero dates give 0.
func CivilSeconds(year, month, day, hour, minute, second uint64) int64 {
	if month == 0 || day == 0 {
		return 0
	}
	return time.Date(int(year), time.Month(month), int(day), int(hour), int(minute), int(second), 0, time.UTC).Unix()
}

// skipJSONOptions passes over what precedes the new image in a partial update.
// JSON columns are never used, and their patches are framed like whole values.
func skipJSONOptions(c *cursor, columns []Column) {
	const partialJSON = 1
	if c.packed()&partialJSON == 0 {
		return
	}
	count := 0
	for i := range columns {
		if columns[i].Type == gomysql.MYSQL_TYPE_JSON {
			count++
		}
	}
	c.bitmap(count)
}
