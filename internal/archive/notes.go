package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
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

// Tell adds the note to a trace.
func (n Note) Tell(t *schema.Trace) {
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
	return a.Each(ctx, scanNote(visit), selectNotes+inMidOrder, mids.From, mids.To)
}

// readNotes asks only about the messages that a note can tell anything of.
func (a *Archive) readNotes(ctx context.Context, removals schema.Removals, known traces) error {
	mids := known.mids(func(t *schema.Trace) bool { return t.Conv == "" || t.Sender == "" || removals.Exposed(*t) })
	return clickhouse.EachWanted(ctx, a, mids, scanNote(func(note Note) error {
		note.Tell(known[note.Mid])
		return nil
	}), selectNotes+" WHERE mid IN wanted")
}

// notesOf returns the notes to store before any event of these messages is dropped.
func notesOf(removals schema.Removals, known traces) (notes []Note) {
	for mid, trace := range known {
		note := Note{Mid: mid}
		if mid == 0 || !removals.Exposed(*trace) {
			continue
		}
		if at := removals.WithErasure(*trace).ErasedAt; at != trace.ErasedAt {
			note.ErasedAt = at
		}
		if at := removals.WithSparing(*trace).SparedAt; at != trace.SparedAt {
			note.SparedAt = at
		}
		if removals.Singled(trace.Conv) {
			note.Conv = trace.Conv
		}
		if note != (Note{Mid: mid}) {
			notes = append(notes, note)
		}
	}
	return notes
}

func (a *Archive) writeNotes(ctx context.Context, notes []Note) error {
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

// writeNotes is notesOf for all that is stored.
func (p *plan) writeNotes(ctx context.Context) error {
	if err := p.archive.writeNotes(ctx, p.notes); err != nil {
		return err
	}
	var statements []string
	if p.filled[erasedMids] {
		statements = append(statements, fmt.Sprintf(`INSERT INTO removal_notes (mid, erased_at) SELECT DISTINCT number, %d %s
			AND number GLOBAL NOT IN (SELECT mid FROM removal_notes WHERE erased_at != 0 AND %s)`, p.Decided, p.from(erasedMids), p.numbered("mid", erasedMids)))
	}
	if singled := allOf(p.named(ofBodies.conv, cutoffs), p.bodies()); singled != nothing {
		statements = append(statements, fmt.Sprintf("INSERT INTO removal_notes (mid, conv_name) SELECT DISTINCT mid, %s FROM bodies WHERE %s", ofBodies.conv, singled))
	}
	if p.filled[sparedMids] {
		statements = append(statements, "INSERT INTO spared_notes (mid, spared_at) SELECT number, numbers[1] "+p.from(sparedMids)+
			" AND (number, numbers[1]) GLOBAL NOT IN (SELECT mid, spared_at FROM spared_notes)")
	}
	for _, statement := range statements {
		if err := p.archive.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
