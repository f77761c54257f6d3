package rules

import (
	"bytes"
	"cmp"

	"github.com/cespare/xxhash/v2"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Current picks, from everything stored under one mid, the version that counts:
// the newest placeholder, else the newest of all. It is nil while no content
// is known, and never what the word filter caught. Hidden means that a later,
// deliberate delete removed it.
func (r *Rules) Current(stored []*schema.Body) (current *schema.Body, hidden bool) {
	var deletion *schema.Body
	for _, body := range stored {
		switch {
		case body.Filtered():
		case body.DeletedAt != 0:
			if deletion == nil || body.Version > deletion.Version {
				deletion = body
			}
		case current == nil || outranks(body, current):
			current = body
		}
	}
	if current == nil || deletion == nil {
		return current, false
	}
	return current, deletion.Version > current.Version && r.Hides(deletion.Mid, deletion.Version, deletion.DeletedAt)
}

func outranks(b, other *schema.Body) bool {
	switch {
	case wildfire.IsPlaceholder(b.ContentType) != wildfire.IsPlaceholder(other.ContentType):
		return wildfire.IsPlaceholder(b.ContentType)
	case b.Version != other.Version:
		return b.Version > other.Version
	default:
		// Imports share a version; every reader must still agree.
		return winsTie(b, other)
	}
}

// Grant is what a timeline's rows for one mid let their owner read.
type Grant int

// The grants, from the least.
const (
	GrantsNothing Grant = iota
	GrantsPlaceholder
	GrantsMessage
)

// Grant judges everything stored under one mid in one timeline, whose body is
// kept under filedUnder. A message has at most two rows that count, its delivery and its recall, and the newest
// version of each stands. Once a recall was delivered, the original is never
// granted again, even if the placeholder's body is late or lost.
func (r *Rules) Grant(stored []*schema.Delivery, filedUnder uint64) Grant {
	var delivery, recall *schema.Delivery
	for _, row := range stored {
		newest := &delivery
		if wildfire.IsPlaceholder(row.ContentType) {
			newest = &recall
		}
		if *newest == nil || row.Version > (*newest).Version {
			*newest = row
		}
	}
	stands := func(row *schema.Delivery) bool {
		return row != nil && !r.Hides(row.Mid, row.Version, row.DeletedAt) && !r.Cleared(row, filedUnder)
	}
	switch {
	case !stands(delivery) && !stands(recall):
		return GrantsNothing
	case recall != nil:
		return GrantsPlaceholder
	default:
		return GrantsMessage
	}
}

// Covers reports whether the grant lets its holder read body.
func (g Grant) Covers(body *schema.Body) bool {
	return g == GrantsMessage || g == GrantsPlaceholder && wildfire.IsPlaceholder(body.ContentType)
}

// winsTie orders two contents of one version, as imported ones are. Readers of stored
// archives have seen the order of xxHash, which the views in SQL also use.
func winsTie(b, other *schema.Body) bool {
	return cmp.Or(cmp.Compare(xxhash.Sum64(b.Data)|1, xxhash.Sum64(other.Data)|1), bytes.Compare(b.Data, other.Data)) > 0
}
