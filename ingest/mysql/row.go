package mysql

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// field is what a column means to the archive.
type field uint8

const (
	unused field = iota
	idField
	midField
	convTypeField
	lineField
	contentTypeField
	directingField
	writtenField
	// The text fields run from here to loginField.
	ownerField
	targetField
	toField
	dataField
	keyField
	// Only optional tables have the rest, so a message's row need not make room for them.
	nameField
	loginField
	typeField
	changedField
	joinedField
	endedField
	superField
	historyField
	optionalFieldCount

	fieldCount = nameField
)

func (f field) isText() bool { return ownerField <= f && f <= loginField }

// fits reports whether a column's type can hold the field.
func (f field) fits(col *binlog.Column) bool {
	switch {
	case f == unused:
		return true
	case f.isText():
		return col.IsText()
	case f == midField:
		return col.Type == gomysql.MYSQL_TYPE_LONGLONG
	case f == writtenField:
		return col.Type == gomysql.MYSQL_TYPE_LONGLONG || col.Type == gomysql.MYSQL_TYPE_DATETIME2 ||
			col.Type == gomysql.MYSQL_TYPE_DATETIME || col.Type == gomysql.MYSQL_TYPE_TIMESTAMP2
	}
	return col.IsInteger()
}

type wildfireColumn struct {
	name  string
	field field
	// Older installs end before the optional columns.
	optional bool
}

// wildfireColumns are in the order that Wildfire's migrations leave.
var wildfireColumns = [...][]wildfireColumn{
	wildfire.BodyTable: {
		{"id", idField, false}, {"_mid", midField, false}, {"_from", ownerField, false}, {"_type", convTypeField, false},
		{"_target", targetField, false}, {"_line", lineField, false}, {"_data", dataField, false},
		{"_searchable_key", keyField, false}, {"_dt", writtenField, false},
		{"_content_type", contentTypeField, true}, {"_to", toField, true},
	},
	wildfire.UserTable: {
		{"id", idField, false}, {"_mid", midField, false}, {"_uid", ownerField, false}, {"_seq", unused, true},
		{"_dt", writtenField, true}, {"_line", lineField, true}, {"_type", convTypeField, true},
		{"_target", targetField, true}, {"_directing", directingField, true}, {"_cont_type", contentTypeField, true},
	},
	wildfire.GroupTable: {
		{"_mid", midField, false}, {"_sender", unused, true}, {"_gid", targetField, false}, {"_line", lineField, false},
		{"_client_id", unused, true}, {"_seq", unused, true}, {"_persist_flag", unused, true},
		{"_mentioned_type", unused, true}, {"_mentioned_targets", unused, true}, {"_to", toField, false},
		{"_cont_type", contentTypeField, true}, {"_duration", unused, true}, {"_dt", unused, true},
	},
}

func columnsOf(table string) []wildfireColumn {
	if optional := optionalNamed(table); optional != nil {
		return optional.columns
	}
	return wildfireColumns[wildfire.KindOf(table)]
}

// fieldsOf gives the meaning of each column. The error names a required one that is missing.
func fieldsOf(table string, names []string) (fields []field, missing error) {
	fields = make([]field, len(names))
	for _, known := range columnsOf(table) {
		found := false
		for i, name := range names {
			if strings.EqualFold(name, known.name) {
				fields[i], found = known.field, true
			}
		}
		if !found && !known.optional {
			missing = fmt.Errorf("it has no column %s", known.name)
		}
	}
	return fields, missing
}

// row holds one source row by field, from the log or from a query. Its texts are UTF-8.
type row []binlog.Value

func newRow(table string) row {
	if optionalNamed(table) != nil {
		return make(row, optionalFieldCount)
	}
	return make(row, fieldCount)
}

func (r row) age() *schema.Age {
	return &schema.Age{Mid: r[midField].Number, Written: r[writtenField].Number, Row: r[idField].Number}
}

// The slabs are small, because one event that is kept pins its whole slab.
const (
	bodySlab     = 16
	deliverySlab = 64
	textSlab     = 4 << 10
)

// builder makes events that own their memory, with few allocations.
type builder struct {
	bodies     []schema.Body
	deliveries []schema.Delivery
	texts      []byte
}

func next[T any](slab *[]T, size int) *T {
	if len(*slab) == 0 {
		*slab = make([]T, size)
	}
	item := &(*slab)[0]
	*slab = (*slab)[1:]
	return item
}

func (b *builder) keep(text []byte) []byte {
	switch {
	case len(text) == 0:
		return nil
	case len(text) > textSlab/8:
		return slices.Clone(text)
	case len(text) > len(b.texts):
		b.texts = make([]byte, textSlab)
	}
	n := copy(b.texts, text)
	kept := b.texts[:n:n]
	b.texts = b.texts[n:]
	return kept
}

// keepString is safe because nothing else refers to the bytes that keep returns.
func (b *builder) keepString(text []byte) string {
	kept := b.keep(text)
	return unsafe.String(unsafe.SliceData(kept), len(kept))
}

func (b *builder) body(r row, version uint64) *schema.Body {
	body := next(&b.bodies, bodySlab)
	body.Mid, body.Version = r[midField].Number, version
	body.ConvType, body.ConvLine = int32(r[convTypeField].Number), int32(r[lineField].Number)
	body.ConvTarget, body.ContentType = b.keepString(r[targetField].Text), int32(r[contentTypeField].Number)
	body.Sender, body.Recipient = b.keepString(r[ownerField].Text), b.keepString(r[toField].Text)
	body.Data, body.SearchableKey = b.keep(r[dataField].Text), b.keepString(r[keyField].Text)
	body.Normalize()
	return body
}

func (b *builder) delivery(kind wildfire.TableKind, r row, version uint64) *schema.Delivery {
	delivery := next(&b.deliveries, deliverySlab)
	delivery.Mid, delivery.Version = r[midField].Number, version
	delivery.ConvTarget, delivery.ConvLine = b.keepString(r[targetField].Text), int32(r[lineField].Number)
	delivery.ContentType = int32(r[contentTypeField].Number)
	if kind == wildfire.GroupTable {
		delivery.SuperGroup, delivery.ConvType, delivery.Directed = true, wildfire.Group, len(r[toField].Text) > 0
	} else {
		delivery.User, delivery.ConvType = b.keepString(r[ownerField].Text), int32(r[convTypeField].Number)
		delivery.Directed = r[directingField].Number != 0
	}
	delivery.Normalize()
	return delivery
}
