package seal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
)

// forExport is all that the messages of some dates rest on. Files are checked as they are copied.
func forExport(from, to time.Time) Check {
	asked := Check{From: from, To: to, Only: []string{Seals}, skipFiles: true}
	for _, t := range receipt.Tables {
		if t.Name != "audit_log" {
			asked.Only = append(asked.Only, t.Name)
		}
	}
	return asked
}

// Vouch returns ErrDiffers unless the messages of some dates are as they were sealed. An archive with no seals passes.
func Vouch(ctx context.Context, a *archive.Archive, from, to time.Time, report progress.Func) (Summary, error) {
	var first *Difference
	asked := forExport(from, to)
	asked.Found = func(d Difference) {
		if first == nil {
			first = &d
		}
	}
	summary, err := (&Sealer{Archive: a, Progress: report}).Check(ctx, asked)
	switch {
	case errors.Is(err, ErrNoKey):
		return summary, nil
	case err == nil && first != nil:
		return summary, fmt.Errorf("%w in %d places (%s): %s", ErrDiffers, summary.Differences(), first, remedy)
	}
	return summary, err
}

// RefuseIfKnownToDiffer says at once what Vouch would say at its end, if an earlier check has found it.
func RefuseIfKnownToDiffer(ctx context.Context, a *archive.Archive, from, to time.Time) error {
	r, err := ReadRecord(ctx, a)
	asked := forExport(from, to)
	for table, finding := range r.Open {
		t := receipt.Sealed(table)
		if asked.covers(table) && (t == nil || asked.span(t).Has(finding.First) || asked.span(t).Has(finding.Last)) {
			return fault.Refusef("%v within these dates, so it cannot vouch for an export: an operator must %s", ErrDiffers, remedy)
		}
	}
	return err
}

// RequireIntact halts unless some small tables are as they were sealed, if they are.
func RequireIntact(ctx context.Context, a *archive.Archive, tables ...string) error {
	if a.Receipts.Key == nil {
		return nil
	}
	var last *Difference
	_, err := (&Sealer{Archive: a}).compare(ctx, Check{Only: tables, Found: func(d Difference) { last = &d }})
	if err == nil && last != nil {
		return fault.SealsDiffer.Haltf(remedy, "nothing is removed while the decisions differ from their seals (%s)", last)
	}
	return err
}
