package seal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/progress"
)

const (
	// The receipts of one round are named in one statement.
	roundReceipts = 5000
	// The rows of a receipt that is older than this are stored, or never will be.
	longestWrite = 2 * clickhouse.InsertTimeout
)

// sealReceipts turns the receipts that are there now into seals, and deletes them.
//
// Writes go first, and then the removals that have ended. Cut short anywhere, it does the
// same again next time, and a leaf that is sealed twice means what it did once. For example,
// with a row r that is written and then erased, a check applies Stored r and then Removed r.
func (e *extension) sealReceipts(ctx context.Context, report progress.Func) error {
	all, err := e.receipts(ctx, "true")
	if err != nil {
		return err
	}
	// Asked before any row is looked up, or a rewrite could end in between.
	removals, err := e.endedRemovals(ctx, all)
	if err != nil {
		return err
	}
	confirmed := map[uint64]bool{}
	for _, h := range all {
		for _, id := range h.Confirms {
			confirmed[id] = true
		}
	}
	var kept []receipt.Header
	writes, done := withAct(all, receipt.Stored), 0
	for _, round := range rounds(writes) {
		report.Count("seal", int64(done), int64(len(writes)), "sealing")
		unsettled, err := e.sealWrites(ctx, round, confirmed)
		if err != nil {
			return err
		}
		kept, done = append(kept, unsettled...), done+len(round)
	}
	if len(removals) == 0 {
		return nil
	}
	return e.sealRemovals(ctx, removals, kept)
}

func (e *extension) receipts(ctx context.Context, condition string) (all []receipt.Header, err error) {
	err = e.Receipts.EachHeader(ctx, e.Receipts.Own(receipt.Receipt)+" AND "+condition, func(_ receipt.Kind, h receipt.Header) { all = append(all, h) })
	slices.SortFunc(all, func(a, b receipt.Header) int { return cmp.Compare(a.Number, b.Number) })
	return all, err
}

func withAct(all []receipt.Header, acts ...receipt.Act) []receipt.Header {
	return slices.DeleteFunc(slices.Clone(all), func(h receipt.Header) bool { return !slices.Contains(acts, h.Act) })
}

func rounds(all []receipt.Header) (rounds [][]receipt.Header) {
	start, leaves := 0, 0
	for i, h := range all {
		if leaves += int(h.Count); leaves >= roundLeaves || i+1-start == roundReceipts || i+1 == len(all) {
			rounds, start, leaves = append(rounds, all[start:i+1]), i+1, 0
		}
	}
	return rounds
}

// sealWrites returns the receipts that stay, because their write may still be under way.
func (e *extension) sealWrites(ctx context.Context, round []receipt.Header, confirmed map[uint64]bool) (kept []receipt.Header, err error) {
	lists, err := e.load(ctx, round)
	if err != nil {
		return nil, err
	}
	present, err := e.present(ctx, slices.DeleteFunc(slices.Clone(lists), func(l *receipt.List) bool { return confirmed[l.ID] }))
	if err != nil {
		return nil, err
	}
	// Asked after the rows: a removal that opens later has seen them.
	notices, err := e.receipts(ctx, fmt.Sprint("act = ", receipt.Opened))
	if err != nil {
		return nil, err
	}
	sealed, unlisted := contents{}, contents{}
	for _, list := range lists {
		t := receipt.Sealed(list.Table)
		for _, notice := range notices {
			// Rows that were stored before the removal opened are in its own lists.
			if notice.Table == list.Table && notice.Overlaps(list.Span) && list.Age < notice.Age+longestWrite {
				unlisted.add(t, receipt.Leaving, slices.DeleteFunc(slices.Clone(list.Leaves), func(l receipt.Leaf) bool { return !notice.Has(l.Place) })...)
			}
		}
		if confirmed[list.ID] {
			sealed.add(t, receipt.Stored, list.Leaves...)
			continue
		}
		there, absent := split(list.Leaves, present[t])
		sealed.add(t, receipt.Stored, there...)
		sealed.add(t, receipt.Attempted, absent...)
		if len(absent) > 0 && list.Age < longestWrite {
			kept = append(kept, list.Header)
		}
	}
	e.wroteReceipts = e.wroteReceipts || len(unlisted) > 0
	if err := e.Receipts.Write(ctx, receipt.Receipt, unlisted.lists(uint64(time.Now().UnixNano()))...); err != nil {
		return nil, err
	}
	spent := slices.DeleteFunc(slices.Clone(round), func(h receipt.Header) bool {
		return slices.ContainsFunc(kept, func(k receipt.Header) bool { return k.ID == h.ID })
	})
	return kept, e.finishRound(ctx, sealed, spent)
}

// endedRemovals returns the removals' receipts of the tables in which none is going on.
func (e *extension) endedRemovals(ctx context.Context, all []receipt.Header) ([]receipt.Header, error) {
	removals := withAct(all, receipt.Leaving, receipt.Opened, receipt.Closed)
	if len(removals) == 0 {
		return nil, nil
	}
	closed, busy := map[uint64]bool{}, map[string]bool{}
	for _, h := range withAct(removals, receipt.Closed) {
		closed[h.Number] = true
	}
	for _, h := range withAct(removals, receipt.Opened) {
		busy[e.Local(h.Table)] = busy[e.Local(h.Table)] || !closed[h.Number] && h.Age < receipt.Abandoned
	}
	err := e.EachShard(ctx, func(conn *clickhouse.Client) error {
		tables, err := clickhouse.One[[]string](ctx, conn, "SELECT groupUniqArray(table) FROM system.mutations WHERE database = currentDatabase() AND NOT is_done")
		for _, table := range tables {
			busy[table] = true
		}
		return err
	})
	return slices.DeleteFunc(removals, func(h receipt.Header) bool { return busy[e.Local(h.Table)] }), err
}

// sealRemovals seals as removed the listed rows that are really gone. A removal's notices stay
// while an unsettled write is within its span, which may yet prove to have lost rows to it.
func (e *extension) sealRemovals(ctx context.Context, removals, unsettled []receipt.Header) error {
	for _, round := range rounds(withAct(removals, receipt.Leaving)) {
		lists, err := e.load(ctx, round)
		if err != nil {
			return err
		}
		present, err := e.present(ctx, lists)
		if err != nil {
			return err
		}
		sealed := contents{}
		for _, list := range lists {
			t := receipt.Sealed(list.Table)
			_, gone := split(list.Leaves, present[t])
			sealed.add(t, receipt.Removed, gone...)
		}
		if err := e.finishRound(ctx, sealed, round); err != nil {
			return err
		}
	}
	spent := slices.DeleteFunc(withAct(removals, receipt.Opened, receipt.Closed), func(notice receipt.Header) bool {
		return slices.ContainsFunc(unsettled, func(write receipt.Header) bool { return write.Table == notice.Table && write.Overlaps(notice.Span) })
	})
	for _, round := range rounds(spent) {
		if err := e.finishRound(ctx, nil, round); err != nil {
			return err
		}
	}
	return nil
}

// load leaves out a receipt that is forged or damaged. Its rows then have nothing to vouch for them.
func (e *extension) load(ctx context.Context, round []receipt.Header) (lists []*receipt.List, err error) {
	// Each round follows what other processes have sealed.
	if err := e.refresh(ctx); err != nil {
		return nil, err
	}
	byID, err := e.Receipts.Load(ctx, round)
	for _, list := range byID {
		if receipt.Sealed(list.Table) == nil {
			return nil, fmt.Errorf("a newer wfarchive has written receipts for the table %s: upgrade this one", list.Table)
		}
		lists = append(lists, list)
	}
	return lists, err
}

func (e *extension) present(ctx context.Context, lists []*receipt.List) (present map[*receipt.Table]map[receipt.Leaf]bool, err error) {
	asked := contents{}
	for _, list := range lists {
		asked.add(receipt.Sealed(list.Table), receipt.Stored, list.Leaves...)
	}
	present = map[*receipt.Table]map[receipt.Leaf]bool{}
	for g, leaves := range asked {
		if present[g.table], err = e.Receipts.Present(ctx, g.table, receipt.Places(leaves)); err != nil {
			return nil, err
		}
	}
	return present, nil
}

func split(leaves []receipt.Leaf, present map[receipt.Leaf]bool) (there, absent []receipt.Leaf) {
	for _, leaf := range leaves {
		if present[leaf] {
			there = append(there, leaf)
		} else {
			absent = append(absent, leaf)
		}
	}
	return there, absent
}

func (e *extension) finishRound(ctx context.Context, sealed contents, spent []receipt.Header) error {
	if len(sealed) > 0 {
		if err := e.add(ctx, &Seal{}, sealed); err != nil {
			return err
		}
	}
	if len(spent) == 0 {
		return nil
	}
	return e.Mutate(ctx, "seals", fmt.Sprintf("DELETE IN PARTITION %d WHERE id IN %s", receipt.Receipt,
		clickhouse.List(spent, func(h receipt.Header) string { return clickhouse.Number(h.ID) })))
}
