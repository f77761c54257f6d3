package auditor

import (
	"context"
	"fmt"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// succession picks, from one message's rows in the order of their versions, those that tell what it said, and in what order.
//
// Each edit that the log showed is a row of its own, with its time. Other rows have no time, and may only echo an edit:
//
//	version  content  edited at
//	     12  NO                  an echo: the image in a purge's delete, which ranks low
//	   5000  YES                 the original: the newest row before the first edit
//	   5100  NO       10:01
//	   5200  YES      10:02
//	   5300  NO       10:03
//	   9000  NO                  an echo: copied again after a gap
type succession struct {
	// edited holds the contents that edits wrote.
	edited   map[schema.Hash]bool
	original uint64

	listed map[step]bool
	last   schema.Hash
}

type step struct {
	content  schema.Hash
	editedAt int64
}

func newSuccession() *succession {
	return &succession{edited: map[schema.Hash]bool{}, listed: map[step]bool{}}
}

// learn comes first, for the rows in order. Of the edits it needs only the first, and those that another row may echo.
func (s *succession) learn(body *schema.Body, content schema.Hash) {
	switch {
	case body.DeletedAt != 0:
	case body.EditedAt != 0:
		s.edited[content] = true
	case len(s.edited) == 0 && body.Version > schema.LastSavedVersion:
		s.original = body.Version
	}
}

// lists reports whether a row is the next step. Every content is listed at least once.
func (s *succession) lists(body *schema.Body, content schema.Hash) bool {
	isOriginal := s.original != 0 && body.Version == s.original
	echo := body.EditedAt == 0 && s.edited[content] && !isOriginal
	next := step{content, body.EditedAt}
	if body.DeletedAt != 0 || echo || s.listed[next] || content == s.last {
		return false
	}
	s.listed[next], s.last = true, content
	return true
}

// stepsOf applies a succession to rows that are sorted by version.
func stepsOf(stored []*schema.Body) (steps []*schema.Body) {
	if len(stored) == 1 {
		return stored
	}
	s, contents := newSuccession(), make([]schema.Hash, len(stored))
	for i, body := range stored {
		contents[i] = body.ContentHash()
		s.learn(body, contents[i])
	}
	for i, body := range stored {
		if s.lists(body, contents[i]) {
			steps = append(steps, body)
		}
	}
	return steps
}

// succession prepares one for a message whose rows may not fit in memory. Sizes spare it most of the hashing.
func (s *Selection) succession(ctx context.Context, rows keyed) (*succession, error) {
	found, firstEdit := newSuccession(), uint64(0)
	scanFirst := func(row clickhouse.Rows) error { return row.Scan(&firstEdit) }
	err := s.reader.each(ctx, "SELECT min(version)"+rows.from(" AND edited_at != 0"), byKey, scanFirst, rows.tables...)
	if err != nil || firstEdit == 0 {
		return found, err
	}
	wanted := fmt.Sprintf(" AND (version = %d OR data.size IN (SELECT data.size%s))", firstEdit, rows.from(" AND edited_at = 0"))
	query := "SELECT " + archive.BodyHeadFields + ", '', '', SHA256(data)" + rows.from(wanted) + " ORDER BY version"
	return found, s.reader.each(ctx, query, largeRead, func(row clickhouse.Rows) error {
		var content schema.Hash
		body, err := archive.ScanBody(row, &content)
		found.learn(body, content)
		return err
	}, rows.tables...)
}
