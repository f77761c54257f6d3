// Package receipt lets whoever holds the seal key say which rows they write and remove.
//
// A writer stores a receipt, with a leaf for each row, before the rows themselves. So every
// genuine row has a leaf at all times, and a row that someone adds by SQL never gets one.
// Package seal turns receipts into a signed chain, and compares the tables with it.
package receipt

import (
	"context"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/clickhouse"
)

// Book keeps the receipts of one process in one archive.
type Book struct {
	// Key is set before the first use. With none, no receipt is written.
	Key *Key

	client *clickhouse.Client
	mu     sync.Mutex
	// stored names the receipts whose rows are stored, until the next receipt says so. That
	// costs no insert, and the sealer looks up the rows of a receipt that is never confirmed.
	stored []uint64
}

// NewBook returns a Book with no key.
func NewBook(client *clickhouse.Client) *Book { return &Book{client: client} }

type withheld struct{}

// Withhold marks the writes of a context as ones that the key does not vouch for, since
// their rows come from where others can write. They are genuine only if they were sealed before.
func Withhold(ctx context.Context) context.Context { return context.WithValue(ctx, withheld{}, true) }

func (b *Book) vouches(ctx context.Context) bool { return b.Key != nil && ctx.Value(withheld{}) == nil }

// Tag vouches for an event that waits in a table, or is 0.
func (b *Book) Tag(ctx context.Context, event []byte) uint64 {
	if !b.vouches(ctx) {
		return 0
	}
	return b.Key.Tag("event", event)
}

// Vouched reports of each row, given as a slice for each column, whether a writer stored just that. With no key, all pass.
func (b *Book) Vouched(ctx context.Context, t *Table, columns map[string]any) (func(row int) bool, error) {
	if b.Key == nil {
		return func(int) bool { return true }, nil
	}
	leaves, err := b.Key.leaves(t, columns)
	if err != nil || len(leaves) == 0 {
		return nil, err
	}
	vouched, span := map[Leaf]bool{}, Span{leaves[0].Place, leaves[0].Place}
	for _, leaf := range leaves {
		vouched[leaf], span = false, span.Join(Span{leaf.Place, leaf.Place})
	}
	err = b.EachList(ctx, b.Own(Receipt, Block)+" AND "+Touching(t, span), func(list *List) {
		for _, leaf := range list.Leaves {
			if _, asked := vouched[leaf]; asked && list.Act <= Attempted {
				vouched[leaf] = true
			}
		}
	})
	return func(row int) bool { return vouched[leaves[row]] }, err
}

// Witness writes one receipt for the inserts that it is given to.
type Witness struct {
	book *Book

	mu     sync.Mutex
	leaves map[*Table][]Leaf
	// written has the receipts' ids by table. failure is that of their insert.
	written map[string][]uint64
	failure error
}

// NewWitness returns one for some inserts that finish together.
func (b *Book) NewWitness() *Witness {
	return &Witness{book: b, leaves: map[*Table][]Leaf{}, written: map[string][]uint64{}}
}

// Sending notes rows on their way.
func (w *Witness) Sending(ctx context.Context, table string, columns map[string]any) error {
	t := Sealed(table)
	if t == nil || !w.book.vouches(ctx) {
		return nil
	}
	leaves, err := w.book.Key.leaves(t, columns)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leaves[t] = append(w.leaves[t], leaves...)
	return err
}

// Finishing returns once the receipt is stored.
func (w *Witness) Finishing(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var lists []*List
	for t, leaves := range w.leaves {
		slices.SortFunc(leaves, Compare)
		for some := range slices.Chunk(leaves, MaxLeaves) {
			lists = append(lists, NewList(t, Stored, now(), some))
		}
	}
	clear(w.leaves)
	if len(lists) == 0 {
		return w.failure
	}
	w.book.mu.Lock()
	lists[0].Confirms, w.book.stored = w.book.stored, nil
	w.book.mu.Unlock()
	w.failure = w.book.Write(ctx, Receipt, lists...)
	for _, list := range lists {
		w.written[list.Table] = append(w.written[list.Table], list.ID)
	}
	return w.failure
}

// Finished notes that a table has its rows.
func (w *Witness) Finished(table string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.book.mu.Lock()
	defer w.book.mu.Unlock()
	w.book.stored = append(w.book.stored, w.written[table]...)
}

func now() uint64 { return uint64(time.Now().UnixNano()) }
