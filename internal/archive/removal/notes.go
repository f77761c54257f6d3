package removal

import (
	"context"
	"fmt"
)

// storeNotes is Facts.Notes for all that is stored.
func (p *plan) storeNotes(ctx context.Context) error {
	if err := p.archive.WriteNotes(ctx, p.notes); err != nil {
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
	return p.archive.ExecAll(ctx, statements...)
}
