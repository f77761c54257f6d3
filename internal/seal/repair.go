package seal

import (
	"context"
	"slices"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/media/store"
	"wfarchive/schema"
)

// Mender writes back what a backup or the stream has, and deletes nothing.
type Mender struct {
	// Rows brings back a table's rows: of some mids, or with none, of a range. It tries source after source until whole says yes.
	Rows func(ctx context.Context, table string, mids []int64, within schema.MidRange, whole func(context.Context) (bool, error)) error
	File func(context.Context, store.File) error
}

// Repair brings back what a check finds missing or altered, and returns what is left. A row that
// stands in a genuine one's place goes once that is back. Any other row that has no seal may be
// the only copy of something, and goes only if discard is set.
func (s *Sealer) Repair(ctx context.Context, asked Check, from Mender, discard bool) (found, left Summary, err error) {
	if err := s.Audit(ctx, "check --repair", map[string]any{"from": asked.From, "to": asked.To, "discard": discard}); err != nil {
		return found, left, err
	}
	r := &repair{Sealer: s, asked: asked, from: from, discard: discard}
	all, found, err := r.find(ctx, asked, s.Check)
	if err != nil || found.Differences() == 0 {
		return found, found, err
	}
	// Nothing can be judged where its seals are lost.
	if all[Seals] != nil {
		if err := r.mend(ctx, Seals, all[Seals]); err != nil {
			return found, left, err
		}
		if all, _, err = r.find(ctx, Check{From: asked.From, To: asked.To}, s.compare); err != nil {
			return found, left, err
		}
	}
	for _, t := range receipt.Tables {
		if err := r.repairTable(ctx, t, all[t.Name]); err != nil {
			return found, left, err
		}
	}
	if err := r.repairFiles(ctx, all[Files]); err != nil {
		return found, left, err
	}
	left, err = s.compare(ctx, Check{From: asked.From, To: asked.To, Found: func(d Difference) { s.report().Note("not_repaired", "still %s", d) }})
	return found, left, err
}

type repair struct {
	*Sealer
	asked   Check
	from    Mender
	discard bool
}

// damage is the differences of one table. Of very many, it lists the first, and the repair goes by their span.
type damage struct {
	Finding
	listed []Difference
}

const mostListed = 100_000

func (r *repair) find(ctx context.Context, asked Check, check func(context.Context, Check) (Summary, error)) (map[string]*damage, Summary, error) {
	all, tell := map[string]*damage{}, asked.Found
	asked.Resume, asked.Found = "", func(d Difference) {
		if tell != nil {
			tell(d)
		}
		if all[d.Table] == nil {
			all[d.Table] = new(damage)
		}
		of := all[d.Table]
		if of.Finding = of.join(findingOf(d)); len(of.listed) < mostListed {
			of.listed = append(of.listed, d)
		}
	}
	summary, err := check(ctx, asked)
	return all, summary, err
}

// again looks at one table's damage once more.
func (r *repair) again(ctx context.Context, table string, was *damage) (*damage, Summary, error) {
	asked := Check{Only: []string{table}, From: r.asked.From, To: r.asked.To, within: &was.Span, skipFiles: true}
	if table == Seals {
		asked.Only, asked.within = nil, nil
	}
	all, summary, err := r.find(ctx, asked, r.compare)
	return all[table], summary, err
}

func (d *damage) lacks() bool {
	return d != nil && (int(d.Count) > len(d.listed) || slices.ContainsFunc(d.listed, func(d Difference) bool { return d.Kind != Added }))
}

// mend goes on after a source's failure, since the last check tells what is left.
func (r *repair) mend(ctx context.Context, table string, d *damage) error {
	if !d.lacks() {
		return nil
	}
	var mids []int64
	var within schema.MidRange
	if t := receipt.Sealed(table); t != nil && t.Unit == receipt.Mids {
		within = midsOf(d.Span)
		for _, difference := range d.listed {
			if difference.Kind != Added && int(d.Count) == len(d.listed) {
				mids = append(mids, difference.Place)
			}
		}
	}
	err := r.from.Rows(ctx, table, mids, within, func(ctx context.Context) (bool, error) {
		left, _, err := r.again(ctx, table, d)
		return !left.lacks(), err
	})
	if err != nil {
		r.report().Note("mend_failed", "%v", err)
	}
	return ctx.Err()
}

func (r *repair) repairTable(ctx context.Context, t *receipt.Table, was *damage) error {
	if was == nil {
		return nil
	}
	if err := r.mend(ctx, t.Name, was); err != nil {
		return err
	}
	altered := map[int64]bool{}
	for _, d := range was.listed {
		altered[d.Place] = d.Kind == Altered
	}
	now, _, err := r.again(ctx, t.Name, was)
	if err != nil || now == nil {
		return err
	}
	var forged []receipt.Leaf
	for _, d := range now.listed {
		if r.discard || altered[d.Place] && d.Kind == Added {
			forged = append(forged, d.unvouched...)
		}
	}
	if len(forged) == 0 {
		return nil
	}
	if err := r.Archive.Receipts.Discard(ctx, t, forged); err != nil {
		return err
	}
	if err := r.Archive.AnnounceAll(ctx); err != nil {
		return err
	}
	// A merge may have let a forged row replace the genuine one.
	if now, _, err = r.again(ctx, t.Name, was); err != nil {
		return err
	}
	return r.mend(ctx, t.Name, now)
}

func (r *repair) repairFiles(ctx context.Context, files *damage) error {
	if files == nil {
		return nil
	}
	for _, d := range files.listed {
		var err error
		if d.Kind != Added {
			err = r.from.File(ctx, d.file)
		} else if r.discard {
			err = r.Files.Store.Remove(ctx, d.file.SHA256)
		}
		if err != nil {
			r.report().Note("mend_failed", "file %s: %v", d.Detail, err)
		}
	}
	return ctx.Err()
}

// Whole reports whether a table lacks nothing that was sealed for some mids. With no seals, it cannot say otherwise.
func (s *Sealer) Whole(ctx context.Context, table string, mids schema.MidRange) (bool, error) {
	t := receipt.Sealed(table)
	if t == nil || s.Archive.Receipts.Key == nil {
		return true, nil
	}
	asked := Check{Only: []string{table}, skipFiles: true}
	if t.Unit == receipt.Mids && !mids.Empty() {
		asked.within = &receipt.Span{First: mids.From, Last: mids.To - 1}
	}
	summary, err := s.compare(ctx, asked)
	return summary.Missing+summary.Altered == 0, err
}
