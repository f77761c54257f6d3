package archive

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// combined is a ledger with what it was built from.
type combined struct {
	decided  *decided
	verdicts *schema.Verdicts
	ledger   *schema.Ledger
}

// Ledger loads the operators' decisions and the sink's verdicts.
func (a *Archive) Ledger(ctx context.Context) (*schema.Ledger, error) {
	var read *decided
	var reading errgroup.Group
	reading.Go(func() (err error) {
		read, err = a.readDecided(ctx)
		return err
	})
	verdicts, err := a.verdicts(ctx)
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	if last := a.combined.Load(); last != nil && last.decided == read && last.verdicts == verdicts {
		return last.ledger, nil
	}
	ledger := schema.NewLedger(read.onDeletes, verdicts).Under(read.policy)
	a.combined.Store(&combined{read, verdicts, ledger})
	return ledger, nil
}

// Record adds decisions to the ledger.
func (a *Archive) Record(ctx context.Context, decisions ...*schema.Decision) error {
	if len(decisions) == 0 {
		return nil
	}
	texts := map[*schema.Decision][]byte{}
	for _, decision := range decisions {
		text, err := protojson.Marshal(decision)
		if err != nil {
			return fmt.Errorf("encode decision %s: %w", decision.Id, err)
		}
		texts[decision] = text
	}
	err := clickhouse.Insert(ctx, a, "ledger", decisions,
		clickhouse.Col("id", (*schema.Decision).GetId),
		clickhouse.Col("decision", func(d *schema.Decision) []byte { return texts[d] }))
	// Even a failed insert may have stored them.
	a.rules.Store(nil)
	if err != nil {
		return err
	}
	if a.Recorded != nil {
		err = a.Recorded(decisions...)
	}
	return errors.Join(err, a.AnnounceAll(ctx))
}
