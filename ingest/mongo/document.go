package mongo

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// collection is one of Wildfire's shards.
type collection struct {
	name string
	kind wildfire.TableKind
}

func collectionNamed(name string) collection { return collection{name, wildfire.KindOf(name)} }

func (c collection) midField() string {
	if c.kind == wildfire.BodyTable {
		return "_id"
	}
	return "_mid"
}

// decodeBody copies a body out of its document. Its Version is its SavedVersion.
func decodeBody(document []byte) (*schema.Body, error) {
	body := new(schema.Body)
	var written int64
	var hasMid, hasSender, hasData, hasType bool
	f := fieldsOf(document)
	for f.next() {
		switch string(f.name) {
		case "_id":
			body.Mid, hasMid = f.int64(), !f.null()
		case "_from":
			body.Sender, hasSender = f.text(), !f.null()
		case "_data":
			body.Data, hasData = f.binary(), true
		case "_searchable_key":
			body.SearchableKey = f.text()
		case "_type":
			body.ConvType, hasType = f.int32(), !f.null()
		case "_target":
			body.ConvTarget = f.text()
		case "_line":
			body.ConvLine = f.int32()
		case "_to":
			body.Recipient = f.firstText()
		case "_content_type":
			body.ContentType = f.int32()
		case "_dt":
			millis, _ := f.value.DateTimeOK()
			written = millis / 1000
		}
	}
	switch {
	case f.err != nil:
		return nil, f.err
	case !hasMid || !hasSender || !hasData:
		return nil, errors.New("it lacks _id, _from or _data")
	case !hasType:
		// A target of unknown type names no conversation.
		body.ConvTarget = ""
	}
	body.Version = schema.SavedVersion(&schema.Age{Written: written, Row: body.Mid})
	body.Normalize()
	return body, nil
}

// decodeDelivery copies a timeline row out of its document.
func (c collection) decodeDelivery(document []byte) (*schema.Delivery, error) {
	row := new(schema.Delivery)
	var hasMid, hasUser, hasGroup, hasType, listsRecipients bool
	var group string
	f := fieldsOf(document)
	for f.next() {
		switch string(f.name) {
		case "_id":
			row.RowRef = c.rowRef(f.value)
		case "_mid":
			row.Mid, hasMid = f.int64(), !f.null()
		case "_uid":
			row.User, hasUser = f.text(), !f.null()
		case "_gid":
			group, hasGroup = f.text(), !f.null()
		case "_type":
			row.ConvType, hasType = f.int32(), !f.null()
		case "_target":
			row.ConvTarget = f.text()
		case "_line":
			row.ConvLine = f.int32()
		case "_cont_type":
			row.ContentType = f.int32()
		case "_directing":
			row.Directed = f.flag()
		case "_to":
			listsRecipients = f.filled()
		}
	}
	switch {
	case f.err != nil:
		return nil, f.err
	case !hasMid || row.RowRef == 0:
		return nil, errors.New("it lacks _id or _mid")
	case c.kind == wildfire.GroupTable:
		if !hasGroup {
			return nil, errors.New("it lacks _gid")
		}
		row.User, row.SuperGroup, row.ConvType, row.ConvTarget = "", true, wildfire.Group, group
		row.Directed = row.Directed || listsRecipients
	case !hasUser:
		return nil, errors.New("it lacks _uid")
	case !hasType:
		row.ConvTarget = ""
	}
	row.Normalize()
	return row, nil
}

// rowRef names a document by all that its delete will tell. The archive stores
// it, so a change here would strand every stored row.
func (c collection) rowRef(id bsoncore.Value) uint64 {
	var room [64]byte
	key := append(append(room[:0], c.name...), 0, byte(id.Type))
	return max(xxhash.Sum64(append(key, id.Data...)), 1)
}

// age tells what a document's _id gives away of its age.
func (c collection) age(id bsoncore.Value) *schema.Age {
	if mid, ok := wholeNumber(id); ok && c.kind == wildfire.BodyTable {
		return &schema.Age{Mid: mid, Written: schema.MidTime(mid).Unix(), Row: mid}
	}
	if object, ok := id.ObjectIDOK(); ok && c.kind != wildfire.BodyTable {
		return &schema.Age{Written: bson.ObjectID(object).Timestamp().Unix()}
	}
	return new(schema.Age)
}

// unreadable describes a document that could not be decoded.
func (c collection) unreadable(document []byte, reason error) *fault.Halt {
	id := lookup(document, "_id")
	// Other kinds of _id may hold anything, message text included.
	shown := "of type " + id.Type.String()
	if number, ok := wholeNumber(id); ok {
		shown = fmt.Sprint(number)
	} else if object, ok := id.ObjectIDOK(); ok {
		shown = bson.ObjectID(object).Hex()
	}
	return fault.UnreadableWrite.Haltf("correct or remove that document, then "+fault.RepairCommand,
		"cannot interpret the document in %s with _id %s, because %v", c.name, shown, reason)
}
