package schema

import (
	"bytes"
	"slices"
)

// FilteredMark begins the Data of a message as Wildfire's word filter caught it, which only auditors may read.
//
// It is a protobuf field that readers of a payload pass over. No sender can forge it, since Wildfire
// writes the type first. As part of the content it keeps the row apart from an equal one that
// was delivered, and no cache, backup or repair can pass on the text without it.
const FilteredMark = "\xfa\x7f\x08filtered"

// MarkFiltered turns a normalized body into the event for a row of t_sensitive_messages. Such a
// row never changes and outranks nothing, so it needs no version. Users' search must not meet its key.
func (b *Body) MarkFiltered() {
	b.Data, b.Version, b.SearchableKey = slices.Concat([]byte(FilteredMark), b.Data), ImportedVersion, ""
}

// Filtered reports whether MarkFiltered made the body.
func (b *Body) Filtered() bool { return bytes.HasPrefix(b.Data, []byte(FilteredMark)) }
