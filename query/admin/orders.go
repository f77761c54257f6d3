package admin

import (
	"context"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/internal/progress"
	"wfarchive/internal/purge"
	"wfarchive/internal/recovery"
	"wfarchive/internal/seal"
	"wfarchive/internal/verify"
	"wfarchive/schema"
)

// Tools opens what the commands of the same names work with.
type Tools interface {
	Verifier(ctx context.Context, writes bool, report progress.Func, found func(verify.Difference)) (*verify.Verifier, error)
	Sealer(context.Context, progress.Func) (*seal.Sealer, error)
	Mender(context.Context, progress.Func) (seal.Mender, error)
	Backups(context.Context) (*recovery.Keeper, error)
	Purger(ctx context.Context, deletes bool, report progress.Func, found func(verify.Difference)) (*purge.Purger, error)
	Close() error
}

// listedDifferences is how many a result names. The commands list all.
const listedDifferences = 20

// comparison asks for a verify or a check. A zero time leaves that end open.
type comparison struct {
	From   time.Time `json:"from,omitzero"`
	To     time.Time `json:"to,omitzero"`
	Repair bool      `json:"repair,omitempty"`
}

func (c comparison) check() error {
	if schema.MidsBetween(c.From, c.To).Empty() {
		return fault.Coded("empty_range", nil, "from must be before to")
	}
	return nil
}

type verifyOrder struct{ comparison }

type verifyResult struct {
	*verify.Summary
	// Lost counts earlier differences whose rows the source no longer has.
	Lost int64 `json:"lost"`
	// Differences are in the form of a check's, which names nobody.
	Differences []seal.Difference `json:"differences,omitempty"`
}

func (o verifyOrder) run(ctx context.Context, with Tools, _ string, report progress.Func) (any, error) {
	var result verifyResult
	verifier, err := with.Verifier(ctx, o.Repair, report, func(d verify.Difference) { listFirst(&result.Differences, nameless(d)) })
	if err != nil {
		return nil, err
	}
	compare := verifier.Compare
	if o.Repair {
		compare = verifier.Repair
	}
	if result.Summary, err = compare(ctx, schema.MidsBetween(o.From, o.To)); err != nil {
		return nil, err
	}
	result.Lost = result.Summary.Lost.Count
	return result, nil
}

func nameless(d verify.Difference) seal.Difference {
	listed := seal.Difference{Kind: seal.Altered, Table: "timelines", Place: d.Mid}
	if d.Missing {
		listed.Kind = seal.Missing
	}
	if d.Mid == 0 {
		listed.Table = "directory"
	} else if d.Row == "body" {
		listed.Table = "bodies"
	}
	return listed
}

func listFirst(list *[]seal.Difference, d seal.Difference) {
	if len(*list) < listedDifferences {
		*list = append(*list, d)
	}
}

type checkOrder struct{ comparison }

type checkResult struct {
	seal.Summary
	// Left counts the differences that are still there.
	Left        int64             `json:"left"`
	Differences []seal.Difference `json:"differences,omitempty"`
}

func (o checkOrder) run(ctx context.Context, with Tools, _ string, report progress.Func) (any, error) {
	sealer, err := with.Sealer(ctx, report)
	if err != nil {
		return nil, err
	}
	var result checkResult
	asked := seal.Check{From: o.From, To: o.To, Resume: "check_task", Found: func(d seal.Difference) { listFirst(&result.Differences, d) }}
	if !o.Repair {
		result.Summary, err = sealer.Check(ctx, asked)
		result.Left = result.Summary.Differences()
		return result, err
	}
	mender, err := with.Mender(ctx, report)
	if err != nil {
		return nil, err
	}
	found, left, err := sealer.Repair(ctx, asked, mender, false)
	result.Summary, result.Left = found, left.Differences()
	return result, err
}

type backupOrder struct{}

func (backupOrder) check() error { return nil }

func (backupOrder) run(ctx context.Context, with Tools, _ string, report progress.Func) (any, error) {
	keeper, err := with.Backups(ctx)
	if err != nil {
		return nil, err
	}
	return keeper.Take(ctx, report)
}

// previewOrder is a task because counting a large source takes longer than a request may.
type previewOrder struct {
	Before time.Time `json:"before"`
}

func (o previewOrder) check() error {
	if o.Before.IsZero() {
		return fault.Refusef("give before, the time up to which messages leave the source")
	}
	return verify.CheckReleaseDate(o.Before, true, "")
}

func (o previewOrder) run(ctx context.Context, with Tools, _ string, report progress.Func) (any, error) {
	purger, err := with.Purger(ctx, false, report, nil)
	if err != nil {
		return nil, err
	}
	return purger.Plan(ctx, o.Before)
}

type purgeOrder struct {
	previewOrder
	Yes   bool `json:"yes"`
	Young bool `json:"young,omitempty"`
}

func (o purgeOrder) check() error {
	if err := o.previewOrder.check(); err != nil {
		return err
	}
	if !o.Yes {
		return fault.Refusef(`a purge deletes from the source: see the plan that purge-preview gives, then add "yes": true`)
	}
	return verify.CheckReleaseDate(o.Before, o.Young, `"young": true`)
}

func (o purgeOrder) run(ctx context.Context, with Tools, actor string, report progress.Func) (any, error) {
	purger, err := with.Purger(ctx, true, report, func(verify.Difference) {})
	if err != nil {
		return nil, err
	}
	purger.Ledger.Actor = actor
	plan, err := purger.Plan(ctx, o.Before)
	if err != nil {
		return nil, err
	}
	return purger.Run(ctx, plan, o.Young)
}
