package seal

import (
	"cmp"
	"context"
	"fmt"

	"wfarchive/internal/archive/receipt"
)

// Accept seals the archive as it is now, differences included, on an operator's word.
// If it was sealed under a key that is lost, sealing begins anew under this one.
func (s *Sealer) Accept(ctx context.Context, asked Check) (summary Summary, err error) {
	if s.Archive.Receipts.Key == nil {
		return summary, ErrNoKey
	}
	if err := s.Audit(ctx, "check --accept", map[string]any{"from": asked.From, "to": asked.To}); err != nil {
		return summary, err
	}
	if err := s.extend(ctx, func(*extension) error { return nil }); err != nil {
		return summary, err
	}
	var held []Difference
	var failure error
	flush := func() {
		failure = cmp.Or(failure, s.extend(ctx, func(e *extension) error { return e.accept(ctx, held) }))
		held = nil
	}
	finding := asked
	finding.accepting, finding.Resume, finding.Found = true, "", func(d Difference) {
		asked.Found(d)
		if held = append(held, d); len(held) == windowRows {
			flush()
		}
	}
	if summary, err = s.Check(ctx, finding); err != nil || summary.Differences() == 0 {
		return summary, err
	}
	if flush(); failure != nil {
		return summary, failure
	}
	// That closes the findings.
	left, err := s.compare(ctx, Check{From: asked.From, To: asked.To})
	if err == nil && left.Differences() > 0 {
		err = fmt.Errorf("%w in %d places still: `wfarchive files adopt` gives up lost files, and `wfarchive check --repair --discard` deletes stray ones", ErrDiffers, left.Differences())
	}
	return summary, err
}

// accept takes two seals, since within one a removal would excuse the row that stands in its place.
func (e *extension) accept(ctx context.Context, differences []Difference) error {
	gone, there, first := contents{}, contents{}, &Seal{}
	for _, d := range differences {
		first.Accepted = append(first.Accepted, d.faults...)
		gone.add(receipt.Sealed(d.Table), receipt.Removed, d.missing...)
		there.add(receipt.Sealed(d.Table), receipt.Stored, d.unvouched...)
	}
	if err := e.add(ctx, first, gone); err != nil {
		return err
	}
	return e.finishRound(ctx, there, nil)
}
