package schema

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
)

// kinds is the one list of the kinds of event. A new kind needs its field in
// events.proto, a line here and the methods of event. It then travels as far
// as the archive's Writer, which decides where it is stored.
var kinds = [...]kind{
	kindOf("body", func(b *Batch) *[]*Body { return &b.Bodies }),
	kindOf("delivery", func(b *Batch) *[]*Delivery { return &b.Deliveries }),
	kindOf("sweep", func(b *Batch) *[]*DeleteSummary { return &b.Summaries }),
	kindOf("entry", func(b *Batch) *[]*Entry { return &b.Entries }),
	kindOf("copyEnd", func(b *Batch) *[]*CopyEnd { return &b.CopyEnds }),
}

type event interface {
	proto.Message
	Footprint() int
	recordKey() RecordKey
}

// RecordKey says which events may share a Kafka record, and so a partition. An
// event that belongs to no conversation may give a Name of its own.
type RecordKey struct {
	Conversation Conversation
	Name         string
}

func (b *Body) recordKey() RecordKey        { return RecordKey{Conversation: b.Conversation()} }
func (d *Delivery) recordKey() RecordKey    { return RecordKey{Conversation: d.Conversation()} }
func (*DeleteSummary) recordKey() RecordKey { return RecordKey{} }

// Bytes is the key as Kafka gets it.
func (k RecordKey) Bytes() []byte { return append(k.Conversation.AppendKey(nil), k.Name...) }

// kind holds what can be done with one of a batch's lists without knowing its type.
type kind struct {
	name          string
	events        func(b *Batch, yield func(proto.Message))
	footprint     func(b *Batch) int
	append, share func(into, from *Batch)
	route         func(from *Batch, into func(RecordKey, int) *Batch)
}

func kindOf[E event](name string, list func(*Batch) *[]E) kind {
	return kind{
		name:   name,
		append: func(into, from *Batch) { *list(into) = append(*list(into), *list(from)...) },
		share:  func(into, from *Batch) { *list(into) = slices.Clip(*list(from)) },
		events: func(b *Batch, yield func(proto.Message)) {
			for _, e := range *list(b) {
				yield(e)
			}
		},
		footprint: func(b *Batch) (size int) {
			for _, e := range *list(b) {
				size += e.Footprint()
			}
			return size
		},
		route: func(from *Batch, into func(RecordKey, int) *Batch) {
			for _, e := range *list(from) {
				events := list(into(e.recordKey(), e.Footprint()))
				*events = append(*events, e)
			}
		},
	}
}

// Append adds another batch's events. The later watermark wins.
func (b *Batch) Append(other *Batch) {
	for i := range kinds {
		kinds[i].append(b, other)
	}
	b.Mark = cmp.Or(other.Mark, b.Mark)
}

// WithRows returns a batch with other rows, which shares all else with this one.
func (b *Batch) WithRows(bodies []*Body, deliveries []*Delivery) *Batch {
	with := &Batch{Format: b.Format, Mark: b.Mark}
	for i := range kinds {
		kinds[i].share(with, b)
	}
	with.Bodies, with.Deliveries = bodies, deliveries
	return with
}

// Route appends each event but the watermark to the batch that into picks for it.
func (b *Batch) Route(into func(key RecordKey, footprint int) *Batch) {
	for i := range kinds {
		kinds[i].route(b, into)
	}
}

// Each visits every event with the name of its kind, and the watermark last.
func (b *Batch) Each(visit func(kind string, event proto.Message)) {
	for i := range kinds {
		kinds[i].events(b, func(e proto.Message) { visit(kinds[i].name, e) })
	}
	if b.Mark != nil {
		visit("mark", b.Mark)
	}
}

// Successor returns an empty batch with room for as many rows as this one.
func (b *Batch) Successor() *Batch {
	return &Batch{Bodies: make([]*Body, 0, len(b.Bodies)), Deliveries: make([]*Delivery, 0, len(b.Deliveries))}
}

// Rows counts the source rows in the batch.
func (b *Batch) Rows() int { return len(b.Bodies) + len(b.Deliveries) }

// Empty reports whether the batch holds nothing but, perhaps, a watermark.
func (b *Batch) Empty() bool { return b.Rows() == 0 && b.Footprint() == 0 }

// TakeInvalid moves out the events that can never be stored, and describes the
// first of them. Both results are nil if there are none.
func (b *Batch) TakeInvalid() (invalid *Batch, flaw error) {
	b.Deliveries = slices.DeleteFunc(b.Deliveries, func(row *Delivery) bool {
		err := row.validate()
		if err == nil {
			return false
		}
		if invalid == nil {
			invalid, flaw = &Batch{Format: Format}, err
		}
		invalid.Deliveries = append(invalid.Deliveries, row)
		return true
	})
	return invalid, flaw
}

func (d *Delivery) validate() error {
	switch {
	case d.NamesOnlyRow():
		return nil
	case d.SuperGroup != (d.User == ""), d.SuperGroup && !d.Resolved():
		return fmt.Errorf("a timeline row of mid %d belongs to neither one user nor one super group", d.Mid)
	}
	return nil
}

// NamesOnlyRow reports whether this is a delete that says nothing of its row
// but RowRef.
func (d *Delivery) NamesOnlyRow() bool { return d.Mid == 0 && d.DeletedAt != 0 && d.RowRef != 0 }

// The sizes of the structs, their pointers and allocator slack.
const (
	bodyOverhead     = 224
	deliveryOverhead = 176
)

// Footprint estimates the memory that the body holds, for bounding queues.
func (b *Body) Footprint() int {
	return bodyOverhead + len(b.ConvTarget) + len(b.Sender) + len(b.Recipient) + len(b.Data) + len(b.SearchableKey)
}

// Footprint estimates the memory that the row holds, for bounding queues.
func (d *Delivery) Footprint() int { return deliveryOverhead + len(d.ConvTarget) + len(d.User) }

// Footprint estimates the memory that the summary holds, for bounding queues.
func (*DeleteSummary) Footprint() int { return 2 * deliveryOverhead }

// Footprint estimates the memory that the batch holds, for bounding queues.
func (b *Batch) Footprint() (size int) {
	for i := range kinds {
		size += kinds[i].footprint(b)
	}
	return size
}
