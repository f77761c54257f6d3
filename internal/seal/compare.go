package seal

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"wfarchive/internal/archive/receipt"
)

// About this many rows, and as many leaves, are compared at once.
const windowRows = 1 << 16

// unchained is the number of a list that the chain did not name when the check began.
const unchained = math.MaxUint64

// comparison reads a span of a table in the order of its places, beside the leaves for it.
//
// Writers and removals go on meanwhile. The chain was read before the rows, so all that it
// requires had been stored by then. The other lists are read after the rows' query has begun,
// so they cover whatever came or went before that; they excuse, and require nothing.
type comparison struct {
	book  *receipt.Book
	table *receipt.Table
	chain *chain
	found func(Difference)
	// compared is told of each window, and may pause or stop the work.
	compared func(rows int) error
	// trustGaps compares rows even where a block is lost, though that leaves them with no leaves.
	trustGaps bool

	// left is what is yet to be compared.
	left receipt.Span
	// waiting is sorted by first place. seen has every list that was ever put there.
	waiting []receipt.Header
	seen    map[uint64]bool
	open    []*receipt.List
	gaps    []receipt.Span
}

func (c *comparison) run(ctx context.Context, span receipt.Span) error {
	c.left = span
	var rows []receipt.Leaf
	err := c.book.EachRow(ctx, c.table, func(leaf receipt.Leaf) error {
		if len(rows) >= windowRows && leaf.Place > rows[len(rows)-1].Place {
			if err := c.compareThrough(ctx, leaf.Place-1, rows); err != nil {
				return err
			}
			rows = rows[:0]
		}
		rows = append(rows, leaf)
		return nil
	}, c.table.Within(span))
	if err == nil {
		err = c.compareThrough(ctx, span.Last, rows)
	}
	if err != nil {
		return fmt.Errorf("compare %s with its seals: %w", c.table.Name, err)
	}
	return nil
}

// compareThrough takes all the rows up to a place.
func (c *comparison) compareThrough(ctx context.Context, last int64, rows []receipt.Leaf) error {
	if c.seen == nil {
		c.seen = map[uint64]bool{}
		for _, block := range c.chain.blocks[c.table.Name] {
			c.await(block)
		}
		if _, err := c.listUnchained(ctx); err != nil {
			return err
		}
	}
	for {
		through, err := c.openLists(ctx, last)
		if err != nil {
			return err
		}
		count := countThrough(rows, through)
		judge(c.table.Name, rows[:count], c.takeEntries(through), func(d Difference) {
			if !slices.ContainsFunc(c.gaps, func(gap receipt.Span) bool { return gap.Has(d.Place) }) {
				c.found(d)
			}
		})
		rows, c.left.First = rows[count:], min(through, math.MaxInt64-1)+1
		if err := c.compared(count); err != nil || through == last {
			return err
		}
	}
}

func countThrough(leaves []receipt.Leaf, last int64) int {
	count, _ := slices.BinarySearchFunc(leaves, last, func(leaf receipt.Leaf, last int64) int { return cmp.Or(cmp.Compare(leaf.Place, last), -1) })
	return count
}

func (c *comparison) await(h receipt.Header) {
	if h.Count > 0 && h.Overlaps(c.left) && !c.seen[h.ID] {
		c.waiting, c.seen[h.ID] = append(c.waiting, h), true
	}
}

// listUnchained returns the ids of all the blocks that are there.
func (c *comparison) listUnchained(ctx context.Context) (blocks map[uint64]bool, err error) {
	blocks = map[uint64]bool{}
	err = c.book.EachHeader(ctx, c.book.Own(receipt.Receipt, receipt.Block)+" AND "+receipt.Touching(c.table, c.left), func(kind receipt.Kind, h receipt.Header) {
		blocks[h.ID], h.Number = kind == receipt.Block, unchained
		c.await(h)
	})
	slices.SortFunc(c.waiting, func(a, b receipt.Header) int { return cmp.Compare(a.First, b.First) })
	return blocks, err
}

// openLists loads a window's worth of lists, and returns the place up to which it has all.
func (c *comparison) openLists(ctx context.Context, last int64) (through int64, err error) {
	for leaves := 0; len(c.waiting) > 0 && c.waiting[0].First <= last; {
		if leaves >= windowRows && c.waiting[0].First > c.left.First {
			return c.waiting[0].First - 1, nil
		}
		count := 0
		for some := 0; count < len(c.waiting) && c.waiting[count].First <= last && some < windowRows; count++ {
			some += int(c.waiting[count].Count)
			leaves += int(c.waiting[count].Count)
		}
		next := slices.Clone(c.waiting[:count])
		c.waiting = c.waiting[count:]
		if err := c.load(ctx, next); err != nil {
			return 0, err
		}
	}
	return last, nil
}

func (c *comparison) load(ctx context.Context, headers []receipt.Header) error {
	lists, err := c.book.Load(ctx, headers)
	if err != nil {
		return err
	}
	var failed []receipt.Header
	for _, h := range headers {
		list := lists[h.ID]
		if list == nil || list.Table != c.table.Name {
			failed = append(failed, h)
			continue
		}
		if h.Number == unchained {
			list.Act = map[bool]receipt.Act{true: receipt.Attempted, false: receipt.Leaving}[list.Act <= receipt.Attempted]
		}
		// A dead sealer's block keeps its turn, or it would excuse rows that were removed after it.
		if list.Number > c.chain.newest.Number {
			list.Number = unchained
		}
		c.open = append(c.open, list)
	}
	if len(failed) == 0 {
		return nil
	}
	// A receipt that has gone meanwhile is now in a block.
	stored, err := c.listUnchained(ctx)
	for _, h := range failed {
		if chained := h.Number != unchained; err == nil && (chained || stored[h.ID]) {
			c.blockDiffers(h, kindOf(chained, stored[h.ID]))
		}
	}
	return err
}

func (c *comparison) blockDiffers(h receipt.Header, kind Kind) {
	id := fmt.Sprint("block ", h.ID)
	if c.chain.accepted[id] {
		return
	}
	d := Difference{Kind: kind, Table: Seals, Detail: ", a block of leaves for " + c.table.Name, faults: []string{id}}
	if kind != Added {
		d.Place, d.Detail = int64(h.Number), ", so "+c.table.Name+" cannot be checked"
		if c.table.Unit != receipt.NoPlace {
			d.Detail += " from " + c.table.Time(h.First).Format(time.RFC3339) + " to " + c.table.Time(h.Last).Format(time.RFC3339)
		}
		if !c.trustGaps {
			c.gaps = append(c.gaps, h.Span)
		}
	}
	c.found(d)
}

func (c *comparison) takeEntries(through int64) (entries []entry) {
	for _, list := range c.open {
		count := countThrough(list.Leaves, through)
		for _, leaf := range list.Leaves[:count] {
			if leaf.Place >= c.left.First {
				entries = append(entries, entry{leaf, list.Number, list.Act})
			}
		}
		list.Leaves = list.Leaves[count:]
	}
	c.open = slices.DeleteFunc(c.open, func(list *receipt.List) bool { return len(list.Leaves) == 0 })
	return entries
}

// chunkLeaves bounds what ClickHouse sorts for one query, and what a check that is cut short must do again.
const chunkLeaves = 20_000_000

// chunks divides a span of a table by its leaves, and counts them.
func (c *chain) chunks(t *receipt.Table, span receipt.Span) (chunks []receipt.Span, leaves int64) {
	blocks := c.blocks[t.Name]
	slices.SortFunc(blocks, func(a, b receipt.Header) int { return cmp.Compare(a.First, b.First) })
	for _, block := range blocks {
		if !block.Overlaps(span) || block.Act != receipt.Stored {
			continue
		}
		if leaves/chunkLeaves > int64(len(chunks)) && block.First > span.First {
			chunks = append(chunks, receipt.Span{First: span.First, Last: block.First - 1})
			span.First = block.First
		}
		leaves += int64(block.Count)
	}
	return append(chunks, span), leaves
}
