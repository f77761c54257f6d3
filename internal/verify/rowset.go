package verify

import (
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// rowKey tells apart the rows that one user has under one mid.
type rowKey struct {
	placeholder bool
	// Zero while only the body can tell.
	shown schema.Conversation
}

func keyOf(row *schema.Delivery) rowKey {
	key := rowKey{placeholder: wildfire.IsPlaceholder(row.ContentType)}
	if row.Resolved() {
		key.shown = schema.Conversation{Type: row.ConvType, Line: row.ConvLine, Target: row.ShownTarget}
	}
	return key
}

// storedRow has no Delivery if the archive lacks it.
type storedRow struct {
	TimelineFingerprint
	key     rowKey
	matched bool
	// earlier is the number of the same user's previous row, or 0.
	earlier int
}

// rowSet holds the newest stored version of each timeline row of one message.
// Rows are numbered from 1, and a user rarely has more than two.
type rowSet struct {
	rows   []storedRow
	lastOf map[string]int
}

func (s *rowSet) reset(stored []TimelineFingerprint) {
	if len(s.lastOf) > 256 || s.lastOf == nil {
		// Clearing costs as much as the largest broadcast so far.
		s.lastOf = map[string]int{}
	}
	clear(s.lastOf)
	s.rows = s.rows[:0]
	for _, row := range stored {
		if newest := s.at(row.User, keyOf(row.Delivery)); newest.Delivery == nil || row.Version > newest.Version {
			newest.TimelineFingerprint = row
		}
	}
}

// counterpart returns the row that a source row is compared with.
func (s *rowSet) counterpart(want *schema.Delivery) *storedRow {
	key := keyOf(want)
	if !want.Resolved() {
		// The source has lost the body that would resolve it. The archive may not have.
		for n := s.lastOf[want.User]; n > 0; n = s.rows[n-1].earlier {
			if row := &s.rows[n-1]; row.key.placeholder == key.placeholder && row.key.shown.Target != "" {
				return row
			}
		}
	}
	return s.at(want.User, key)
}

// at finds a row, or adds an empty one. The pointer is good until the next call.
func (s *rowSet) at(user string, key rowKey) *storedRow {
	last := s.lastOf[user]
	for n := last; n > 0; n = s.rows[n-1].earlier {
		if s.rows[n-1].key == key {
			return &s.rows[n-1]
		}
	}
	s.rows = append(s.rows, storedRow{key: key, earlier: last})
	s.lastOf[user] = len(s.rows)
	return &s.rows[len(s.rows)-1]
}
