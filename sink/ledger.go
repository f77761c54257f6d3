package sink

import (
	"context"
	"strconv"

	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
)

// ledgerJob names the copying of decisions in health.
const ledgerJob = "ledger"

// refreshLedger is ledger.Sync for a running sink, which tells health of decisions that the stream lacks.
func (s *Sink) refreshLedger(ctx context.Context) error {
	difference, err := ledger.Compare(ctx, s.Archive, s.Stream)
	uncopied := 0
	if err == nil && len(difference.OnlyArchived)+len(difference.OnlyStreamed) > 0 {
		uncopied, err = ledger.Exchange(ctx, s.Archive, s.Stream, difference)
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
