package seal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/media"
	"wfarchive/internal/progress"
)

// roundLeaves bounds the memory that one seal takes to make.
const roundLeaves = 1 << 19

// Sealer seals and checks one archive. Any number may work at once, in any process.
type Sealer struct {
	Archive *archive.Archive
	Heads   []Head
	// Files may be nil.
	Files *media.Library
	// Audit logs what an operator accepts or repairs.
	Audit auditlog.Func
	// Progress may be nil.
	Progress progress.Func

	lostHead atomic.Bool
}

func (s *Sealer) report() progress.Func {
	if s.Progress == nil {
		return func(progress.Event) {}
	}
	return s.Progress
}

// Seal seals all that is stored by now. It does nothing to an archive that has never had a key.
func (s *Sealer) Seal(ctx context.Context) error {
	if err := RequireKey(ctx, s.Archive); err != nil || s.Archive.Receipts.Key == nil {
		return err
	}
	return s.extend(ctx, func(e *extension) error {
		if err := e.sealEarlierRows(ctx, s.report()); err != nil {
			return err
		}
		if err := e.sealReceipts(ctx, s.report()); err != nil || !e.wroteReceipts {
			return err
		}
		return e.sealReceipts(ctx, s.report())
	})
}

// sealAndNote goes on without a head that is out of reach. The sink's job keeps trying it.
func (s *Sealer) sealAndNote(ctx context.Context) error {
	err := s.Seal(ctx)
	if errors.Is(err, errHead) {
		s.report().Note("head_unchecked", "Going on, though %v.", err)
		return nil
	}
	return err
}

// SealForRelease is Seal, but it also refuses while the archive is known to differ from its seals.
func (s *Sealer) SealForRelease(ctx context.Context) error {
	if err := s.sealAndNote(ctx); err != nil {
		return err
	}
	troubles, err := Troubles(ctx, s.Archive)
	if len(troubles) > 0 {
		return fmt.Errorf("%w: %s", ErrDiffers, remedy)
	}
	return err
}

// Restored notes in the chain that the archive has gone back to a backup. If that
// was sealed under another key, or under none, sealing begins anew.
func (s *Sealer) Restored(ctx context.Context) error {
	if err := RequireKey(ctx, s.Archive); err != nil {
		s.report().Note("other_seal_key", "The backup was sealed under a key that is not here, so it cannot be checked against its seals. "+
			"If you have that key, set WFARCHIVE_SEAL_KEY and restore again. Otherwise the archive is sealed anew, as it is now.")
	}
	if s.Archive.Receipts.Key == nil {
		return nil
	}
	e, err := newExtension(ctx, s.Archive)
	if err != nil {
		return err
	}
	e.standing.RestoredAt = time.Now().UTC()
	return e.add(ctx, &Seal{})
}

// extend lets work add seals, between a look at the heads and their update.
func (s *Sealer) extend(ctx context.Context, work func(*extension) error) error {
	e, err := newExtension(ctx, s.Archive)
	if err != nil {
		return err
	}
	heads, err := checkHeads(ctx, s.Archive, s.Heads, e.standing)
	// The loss is signed into the chain before its only evidence is replaced.
	if err == nil && (len(heads.lost) > 0 || len(e.tips) == 0) {
		err = e.add(ctx, &Seal{Lost: heads.lost})
		s.lostHead.Store(len(heads.lost) > 0)
	}
	if err == nil {
		err = work(e)
	}
	if err != nil {
		return fmt.Errorf("seal the archive: %w", err)
	}
	return heads.save(ctx, e.tips[0])
}

// extension adds to the chain.
type extension struct {
	*archive.Archive
	tips     []*Seal
	standing Standing
	// wroteReceipts means that some rows were written during a removal, and may go unnoticed until they are looked up.
	wroteReceipts bool
}

func newExtension(ctx context.Context, a *archive.Archive) (*extension, error) {
	e := &extension{Archive: a, standing: Standing{Since: time.Now().UTC()}}
	return e, e.refresh(ctx)
}

func (e *extension) refresh(ctx context.Context) (err error) {
	if e.tips, err = newest(ctx, e.Archive); len(e.tips) > 0 {
		e.standing = e.tips[0].Standing
	}
	return err
}

// contents is the leaves that go into one seal.
type contents map[group][]receipt.Leaf

type group struct {
	table *receipt.Table
	act   receipt.Act
}

func (c contents) add(t *receipt.Table, act receipt.Act, leaves ...receipt.Leaf) {
	if len(leaves) > 0 {
		c[group{t, act}] = append(c[group{t, act}], leaves...)
	}
}

func (c contents) lists(number uint64) (lists []*receipt.List) {
	for g, leaves := range c {
		slices.SortFunc(leaves, receipt.Compare)
		leaves = slices.Compact(leaves)
		// A check holds each block while it is within the block's span. So the few
		// leaves of old messages go apart, and do not stretch the span of the many new ones.
		recent := g.table.Between(g.table.Time(leaves[len(leaves)-1].Place).Add(-24*time.Hour), time.Time{})
		old := max(slices.IndexFunc(leaves, func(leaf receipt.Leaf) bool { return recent.Has(leaf.Place) }), 0)
		for _, part := range [][]receipt.Leaf{leaves[:old], leaves[old:]} {
			for some := range slices.Chunk(part, receipt.MaxLeaves) {
				lists = append(lists, receipt.NewList(g.table, g.act, number, some))
			}
		}
	}
	return lists
}

// add stores a seal after the tips, and before it the blocks of some contents.
func (e *extension) add(ctx context.Context, s *Seal, all ...contents) error {
	s.Number, s.At, s.Standing = 1, time.Now().UTC(), e.standing
	for _, tip := range e.tips {
		s.Number, s.Parents = tip.Number+1, append(s.Parents, tip.Hash)
	}
	// Should the lost seals come back from a backup, they must come before this one.
	for _, lost := range s.Lost {
		s.Number = max(s.Number, lost.Number+1)
	}
	for _, c := range all {
		blocks := c.lists(s.Number)
		if err := e.Receipts.Write(ctx, receipt.Block, blocks...); err != nil {
			return err
		}
		for _, block := range blocks {
			s.Blocks = append(s.Blocks, block.Header)
		}
	}
	if err := s.sign(e.Receipts.Key); err != nil {
		return err
	}
	e.tips = []*Seal{s}
	return s.store(ctx, e.Archive)
}

var errEnough = errors.New("read enough")

func unlessEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// sealEarlierRows seals, as they are, the rows that were stored before there was a key. No receipt is
// sealed until that is done, so a removal meanwhile comes after the leaves of its rows.
func (e *extension) sealEarlierRows(ctx context.Context, report progress.Func) error {
	for {
		i := slices.IndexFunc(receipt.Tables, func(t *receipt.Table) bool { return !slices.Contains(e.standing.Tables, t.Name) })
		if i < 0 {
			return nil
		}
		if len(e.standing.Tables) == 0 {
			if err := e.TagPending(ctx); err != nil {
				return err
			}
		}
		if err := unlessEnough(e.sealTables(ctx, receipt.Tables[i:], report)); err != nil {
			return err
		}
		if err := e.refresh(ctx); err != nil {
			return err
		}
	}
}

// sealTables stops with errEnough if another process has sealed meanwhile, since its rows may then be out of date.
func (e *extension) sealTables(ctx context.Context, tables []*receipt.Table, report progress.Func) error {
	held, count, done := contents{}, 0, int64(0)
	flush := func() error {
		tips, err := newest(ctx, e.Archive)
		if err != nil {
			return err
		}
		if len(tips) > 0 && tips[0].Number > e.tips[0].Number {
			return errEnough
		}
		e.tips = tips
		defer func() { held, count = contents{}, 0 }()
		return e.add(ctx, &Seal{}, held)
	}
	for _, t := range tables {
		if slices.Contains(e.standing.Tables, t.Name) {
			continue
		}
		span, last := receipt.Everywhere, int64(math.MinInt64)
		if e.standing.Reached != nil {
			span.First = *e.standing.Reached
		}
		err := e.Receipts.EachRow(ctx, t, func(leaf receipt.Leaf) error {
			if count >= roundLeaves && leaf.Place > last {
				done += int64(count)
				report.Count("seal_earlier", done, 0, "sealing the rows that were stored before there was a key: %d so far", done)
				e.standing.Reached = &leaf.Place
				if err := flush(); err != nil {
					return err
				}
			}
			held.add(t, receipt.Stored, leaf)
			count, last = count+1, leaf.Place
			return nil
		}, t.Within(span))
		if err != nil {
			return err
		}
		e.standing.Tables, e.standing.Reached = append(slices.Clip(e.standing.Tables), t.Name), nil
	}
	return flush()
}
