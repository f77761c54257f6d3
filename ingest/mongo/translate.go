package mongo

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	versionStep = 16
	// The versions of one second then have room for four million oplog entries.
	counterShift = 10
)

// version puts a cluster time on the scale of schema.NextEpoch.
func (t clusterTime) version() uint64 {
	return schema.NextEpoch(0, t.second()) + uint64(uint32(t))<<counterShift
}

// translator turns changes into calls of ingest.Changes. The versions that a
// change takes depend on the oplog alone, never on what a lookup found.
type translator struct {
	source *Source
	log    ingest.Changes
	// version lies above every version given so far.
	version  uint64
	deleting bool
	witness  witness
	known    map[string]collection
	expiries map[string]expiry
}

// witness is the latest change to one of Wildfire's collections.
type witness struct {
	time clusterTime
	in   collection
	id   bsoncore.Value
}

func newTranslator(source *Source, version uint64, log ingest.Changes) *translator {
	t := &translator{source: source, log: log, version: version, known: map[string]collection{}, expiries: map[string]expiry{}}
	for _, name := range ingest.Tables(wildfire.TableKinds...) {
		t.known[name] = collectionNamed(name)
	}
	return t
}

// take returns the next version, and keeps the room above it free.
func (t *translator) take(c *change, room uint64) uint64 {
	version := max(t.version+versionStep, c.time.version())
	t.version = version + room
	return version
}

func (t *translator) translate(ctx context.Context, c *change) error {
	in, ok := t.known[string(c.collection)]
	if !ok {
		in = collectionNamed(string(c.collection))
	}
	if string(c.operation) == "rename" {
		t.rename(c, in)
		return nil
	}
	// A dropDatabase names no collection, and follows a drop of each.
	if in.kind == wildfire.OtherTable {
		return nil
	}
	t.witness = witness{c.time, in, c.id}
	switch string(c.operation) {
	case "insert":
		return t.put(c, in, false)
	case "update", "replace":
		return t.rewrite(c, in)
	case "delete":
		return t.delete(ctx, c, in)
	case "drop":
		t.log.Emptied(in.name, t.take(c, versionStep), c.at)
		return nil
	default:
		return t.log.Unreadable(in.name, t.take(c, schema.CopyVersions), c.at,
			fault.UnreadableWrite.Haltf(fault.RepairCommand, "MongoDB logged the unknown operation %q on %s", c.operation, in.name))
	}
}

func (t *translator) rename(c *change, from collection) {
	if from.kind != wildfire.OtherTable {
		t.log.Emptied(from.name, t.take(c, versionStep), c.at)
	}
	to := collectionNamed(string(textOf(lookup(c.renamedTo, "coll"))))
	if to.kind != wildfire.OtherTable && string(textOf(lookup(c.renamedTo, "db"))) == t.source.db.Name() {
		// The event does not say whether the rename dropped a collection of that name.
		t.log.Emptied(to.name, t.take(c, versionStep), c.at)
		t.log.Filled(to.name, t.take(c, schema.CopyVersions))
	}
}

// rewrite takes the same room whether its document is readable, unreadable or gone.
func (t *translator) rewrite(c *change, in collection) (err error) {
	end := max(t.version, c.time.version()) + 2*schema.CopyVersions
	if c.document != nil {
		err = t.put(c, in, true)
	}
	t.version = end
	return err
}

func (t *translator) put(c *change, in collection, rewritten bool) error {
	if in.kind == wildfire.BodyTable {
		body, err := decodeBody(c.document)
		if err != nil {
			return t.unreadable(c, in, err)
		}
		body.Version = t.take(c, versionStep)
		if rewritten || wildfire.IsPlaceholder(body.ContentType) {
			body.EditedAt = c.at.UnixMilli()
		}
		return t.log.PutBody(body)
	}
	row, err := in.decodeDelivery(c.document)
	if err != nil {
		return t.unreadable(c, in, err)
	}
	if rewritten {
		// The row may have had another user, conversation or mid, which the event
		// does not tell. If it had the same, the newer version undoes this delete.
		t.deleting = true
		former := &schema.Delivery{RowRef: row.RowRef, Version: t.take(c, versionStep)}
		if err := t.log.DeleteDelivery(former, ingest.Deletion{Table: in.name, At: c.at, Age: new(schema.Age)}); err != nil {
			return err
		}
	}
	row.Version = t.take(c, versionStep)
	return t.log.PutDelivery(row)
}

func (t *translator) unreadable(c *change, in collection, reason error) error {
	return t.log.Unreadable(in.name, t.take(c, schema.CopyVersions), c.at, in.unreadable(c.document, reason))
}

func (t *translator) delete(ctx context.Context, c *change, in collection) error {
	age := in.age(c.id)
	if in.kind == wildfire.BodyTable && age.Mid == 0 {
		// Without a mid it was never archived, and removing it is the remedy.
		return nil
	}
	keptFrom, err := t.keptFrom(ctx, in, c.at)
	if err != nil {
		return err
	}
	t.deleting = true
	deletion := ingest.Deletion{Table: in.name, At: c.at, Age: age, KeptFrom: keptFrom}
	if in.kind == wildfire.BodyTable {
		return t.log.DeleteBody(&schema.Body{Mid: age.Mid, Version: t.take(c, versionStep)}, deletion)
	}
	return t.log.DeleteDelivery(&schema.Delivery{RowRef: in.rowRef(c.id), Version: t.take(c, versionStep)}, deletion)
}

func (t *translator) endTransaction() {
	if t.deleting {
		t.deleting = false
		t.log.EndTransaction()
	}
}

// expiry is a collection's TTL, as read for a delete of some time.
type expiry struct {
	after   time.Duration
	expires bool
	readFor time.Time
}

// expiryFreshness is how much of the log may pass before a TTL is read again.
const expiryFreshness = time.Second

// keptFrom goes by the collection's TTL, since a delete does not tell whether the TTL monitor made it.
func (t *translator) keptFrom(ctx context.Context, in collection, at time.Time) (time.Time, error) {
	ttl := t.expiries[in.name]
	if at.Sub(ttl.readFor) > expiryFreshness {
		indexes, err := t.source.indexes(ctx, in)
		if err != nil {
			return time.Time{}, err
		}
		ttl.after, ttl.expires = indexes.ttl()
		ttl.readFor = at
		t.expiries[in.name] = ttl
	}
	if !ttl.expires {
		return time.Time{}, nil
	}
	return at.Add(-ttl.after), nil
}
