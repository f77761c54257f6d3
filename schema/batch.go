package schema

import (
	"fmt"
	"slices"
)

// Append adds another batch's events. The later mark wins.
func (b *Batch) Append(other *Batch) {
	b.Bodies = append(b.Bodies, other.Bodies...)
	b.Deliveries = append(b.Deliveries, other.Deliveries...)
	b.Summaries = append(b.Summaries, other.Summaries...)
	if other.Mark != nil {
		b.Mark = other.Mark
	}
}

// Successor returns an empty batch with room for as many rows as this one.
func (b *Batch) Successor() *Batch {
	return &Batch{Bodies: make([]*Body, 0, len(b.Bodies)), Deliveries: make([]*Delivery, 0, len(b.Deliveries))}
}

// Rows counts the source rows in the batch.
func (b *Batch) Rows() int { return len(b.Bodies) + len(b.Deliveries) }

// Empty reports whether the batch holds nothing but, perhaps, a mark.
func (b *Batch) Empty() bool { return b.Rows()+len(b.Summaries) == 0 }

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

// Footprint estimates the memory that the batch holds, for bounding queues.
func (b *Batch) Footprint() int {
	size := len(b.Summaries) * 2 * deliveryOverhead
	for _, body := range b.Bodies {
		size += body.Footprint()
	}
	for _, row := range b.Deliveries {
		size += row.Footprint()
	}
	return size
}
