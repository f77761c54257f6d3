package archive

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// combined is the rules with what they were built from.
type combined struct {
	decided  *decided
	verdicts *rules.Verdicts
	inForce  *rules.Rules
}

// Rules loads the operators' decisions and the sink's verdicts.
func (a *Archive) Rules(ctx context.Context) (*rules.Rules, error) {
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
		return last.inForce, nil
	}
	inForce := rules.New(read.onDeletes, verdicts).Under(read.policy)
	a.combined.Store(&combined{read, verdicts, inForce})
	return inForce, nil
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
