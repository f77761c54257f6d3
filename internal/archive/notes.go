package archive

import (
	"cmp"
	"context"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Note is what the events of a due message may need in order to be judged,
// once the event that told it is gone. It names no user that the ledger does not.
type Note struct {
	Mid int64
	// Conv is set if the conversation has had a period of its own.
	Conv               string
	ErasedAt, SparedAt int64
}

// GetMid returns the message's id.
func (n Note) GetMid() int64 { return n.Mid }

// Tell adds the note to what is known of its message.
func (n Note) Tell(t *rules.MessageFacts) {
	t.Conv = cmp.Or(t.Conv, n.Conv)
	t.LearnErasure(n.ErasedAt)
	t.SparedAt = max(t.SparedAt, n.SparedAt)
}

const selectNotes = `SELECT * FROM (SELECT mid, conv_name, erased_at, toInt64(0) AS spared_at FROM removal_notes
	UNION ALL SELECT mid, '', toInt64(0), spared_at FROM spared_notes)`

func scanNote(visit func(Note) error) func(clickhouse.Rows) error {
	return func(row clickhouse.Rows) error {
		var note Note
		if err := row.Scan(&note.Mid, &note.Conv, &note.ErasedAt, &note.SparedAt); err != nil {
			return err
		}
		return visit(note)
	}
}

// Notes visits the notes in a range, in mid order.
func (a *Archive) Notes(ctx context.Context, mids schema.MidRange, visit func(Note) error) error {
	return a.Each(ctx, scanNote(visit), selectNotes+InMidOrder, mids.From, mids.To)
}

// readNotes asks only about the messages that a note can tell anything of.
func (a *Archive) readNotes(ctx context.Context, removals rules.Removals, known Facts) error {
	mids := known.mids(func(t *rules.MessageFacts) bool { return t.Conv == "" || t.Sender == "" || removals.Exposed(*t) })
	return clickhouse.EachWanted(ctx, a, mids, scanNote(func(note Note) error {
		note.Tell(known[note.Mid])
		return nil
	}), selectNotes+" WHERE mid IN wanted")
}

// Notes returns the notes to store before any event of these messages is dropped.
func (known Facts) Notes(removals rules.Removals) (notes []Note) {
	for mid, facts := range known {
		note := Note{Mid: mid}
		if mid == 0 || !removals.Exposed(*facts) {
			continue
		}
		if at := removals.WithErasure(*facts).ErasedAt; at != facts.ErasedAt {
			note.ErasedAt = at
		}
		if at := removals.WithSparing(*facts).SparedAt; at != facts.SparedAt {
			note.SparedAt = at
		}
		if removals.Singled(facts.Conv) {
			note.Conv = facts.Conv
		}
		if note != (Note{Mid: mid}) {
			notes = append(notes, note)
		}
	}
	return notes
}

// WriteNotes stores notes durably.
func (a *Archive) WriteNotes(ctx context.Context, notes []Note) error {
	spared := slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.SparedAt == 0 })
	err := clickhouse.Insert(ctx, a, "spared_notes", spared, clickhouse.Col("mid", Note.GetMid), clickhouse.Col("spared_at", func(n Note) int64 { return n.SparedAt }))
	if err != nil {
		return err
	}
	removed := slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Conv == "" && n.ErasedAt == 0 })
	return clickhouse.Insert(ctx, a, "removal_notes", removed,
		clickhouse.Col("mid", Note.GetMid),
		clickhouse.Col("conv_name", func(n Note) string { return n.Conv }),
		clickhouse.Col("erased_at", func(n Note) int64 { return n.ErasedAt }))
}
