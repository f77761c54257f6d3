package sink

import (
	"context"
	"strconv"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stream"
)

// ledgerJob names the copying of decisions in health.
const ledgerJob = "ledger"

// SyncLedger gives the archive the stream's decisions. The main archive also gives
// the stream its own, so that losing either one loses none.
func SyncLedger(ctx context.Context, into *archive.Archive, from stream.Reader) error {
	difference, err := ledger.Compare(ctx, into, from)
	if err == nil {
		_, err = exchange(ctx, into, from, difference)
	}
	return err
}

// exchange returns how many decisions stay in the archive alone, because it is a copy.
func exchange(ctx context.Context, into *archive.Archive, from stream.Reader, difference ledger.Difference) (uncopied int, err error) {
	main, err := ledger.IsMain(ctx, into, from, difference)
	if err == nil {
		err = into.Record(ctx, difference.OnlyStreamed...)
	}
	if err != nil || !main {
		return len(difference.OnlyArchived), err
	}
	for _, decision := range difference.OnlyArchived {
		if err := from.Decide(ctx, decision); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// refreshLedger is SyncLedger for a running sink, which tells health of decisions that the stream lacks.
func (s *Sink) refreshLedger(ctx context.Context) error {
	difference, err := ledger.Compare(ctx, s.Archive, s.Stream)
	uncopied := 0
	if err == nil && len(difference.OnlyArchived)+len(difference.OnlyStreamed) > 0 {
		uncopied, err = exchange(ctx, s.Archive, s.Stream, difference)
	}
	if err == nil {
		s.Board.Set(ledgerJob, uncopiedTrouble(uncopied))
	}
	return err
}

func uncopiedTrouble(count int) *fault.Trouble {
	if count == 0 {
		return nil
	}
	return &fault.Trouble{
		Code: fault.DecisionsNotCopied, Stage: fault.Sink, Severity: fault.SeverityWarning,
		Message: "this archive is a copy, so the stream lacks " + strconv.Itoa(count) + " of its decisions, which a rebuild would lose",
		Remedy:  "if it is the real archive now, run `wfarchive promote`",
		Values:  fault.Values{"job": ledgerJob, "count": strconv.Itoa(count)},
	}
}
