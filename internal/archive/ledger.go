package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// decided is the table ledger as this process last read it. Every reader and
// writer asks again and again, so only what has changed is read and parsed.
type decided struct {
	// fingerprint is of all the table's rows, and byHash has each by its own.
	fingerprint uint64
	byHash      map[uint64]*schema.Decision
	decisions   []*schema.Decision
	policy      *rules.Policy
	// onDeletes are the decisions that the policy does not follow.
	onDeletes []*schema.Decision
}

// Decisions loads the operators' decisions, in the order of their ids. Callers share each, and must not change it.
func (a *Archive) Decisions(ctx context.Context) ([]*schema.Decision, error) {
	read, err := a.readDecided(ctx)
	return slices.Clone(read.decisions), err
}

// Policy loads the decisions on retention, holds and erasure.
func (a *Archive) Policy(ctx context.Context) (*rules.Policy, error) {
	read, err := a.readDecided(ctx)
	return read.policy, err
}

// readDecided gives an empty ledger beside an error.
func (a *Archive) readDecided(ctx context.Context) (*decided, error) {
	empty := &decided{policy: rules.NewPolicy(nil)}
	last := cmp.Or(a.decided.Load(), empty)
	// Read first, so that what the rows have beyond it shows as a change next time.
	fresh := &decided{}
	if err := a.QueryRow(clickhouse.Polling(ctx), "SELECT sum(cityHash64(decision)) FROM ledger").Scan(&fresh.fingerprint); err != nil {
		return empty, fmt.Errorf("read the ledger: %w", err)
	}
	if fresh.fingerprint == last.fingerprint {
		return last, nil
	}
	fresh.byHash = make(map[uint64]*schema.Decision, len(last.byHash))
	err := a.Each(ctx, func(row clickhouse.Rows) error {
		var id, text string
		var hash uint64
		if err := row.Scan(&id, &text, &hash); err != nil {
			return err
		}
		decision := last.byHash[hash]
		if decision == nil {
			decision = new(schema.Decision)
			if err := protojson.Unmarshal([]byte(text), decision); err != nil {
				return fault.UpgradeNeeded.Haltf("upgrade wfarchive", "decision %s cannot be obeyed (%v)", id, err)
			}
		}
		fresh.byHash[hash] = decision
		fresh.decisions = append(fresh.decisions, decision)
		return nil
	}, "SELECT id, decision, cityHash64(decision) FROM ledger FINAL ORDER BY id")
	if err != nil {
		return empty, fmt.Errorf("read the ledger: %w", err)
	}
	fresh.policy = rules.NewPolicy(fresh.decisions)
	fresh.onDeletes = slices.DeleteFunc(slices.Clone(fresh.decisions), rules.InPolicy)
	a.decided.Store(fresh)
	return fresh, nil
}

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
