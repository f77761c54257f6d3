package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// supplyLedger keeps a replay from a relay's outbox, which has no ledger, from storing what was removed.
func supplyLedger(ctx context.Context, into *archive.Archive, from stream.Reader, file string) error {
	_, err := from.Owner(ctx)
	switch {
	case err == nil && file != "":
		return fault.Refusef("this stream has its own ledger: leave out --ledger")
	case !errors.Is(err, stream.ErrNoLedger):
		return err
	case file != "":
		decisions, err := ledger.Read(file)
		if err != nil {
			return err
		}
		return into.Record(ctx, decisions...)
	}
	// An archive that a sink has fed has the ledger itself.
	if fed, err := into.Progress(ctx); err != nil || len(fed) > 0 {
		return err
	}
	return fault.Refusef("an outbox has no ledger, so this would store again what was erased or has expired: " +
		"add --ledger FILE, from `wfarchive ledger --json` at the archive; if it never had a decision, a file with [] will do")
}

// streamLedger judges events by the stream's copy of the ledger, where there is no archive to ask.
type streamLedger struct {
	from   stream.Reader
	policy *rules.Policy
	read   time.Time
}

// omitRemoved knows only the batch, so it also omits a body that a held row in another batch keeps.
func (l *streamLedger) omitRemoved(ctx context.Context, batch *schema.Batch) error {
	if batch.Rows() == 0 {
		return nil
	}
	if time.Since(l.read) >= archive.RulesLife {
		decisions, err := l.from.Decisions(ctx)
		if err != nil {
			return fmt.Errorf("read the stream's ledger: %w", err)
		}
		l.policy, l.read = rules.NewPolicy(decisions), time.Now()
	}
	removals := l.policy.At(time.Now())
	kept := archive.FactsOf(batch, removals.Horizon(), false).Without(removals, batch)
	batch.Bodies, batch.Deliveries = kept.Bodies, kept.Deliveries
	return nil
}
