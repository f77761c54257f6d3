package receipt

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/clickhouse"
)

const (
	// A removal repeats its Opened receipt while it lists its rows. One that has
	// been silent for Abandoned, with no rewrite under way, has died.
	openedEvery = 5 * time.Second
	Abandoned   = 30 * time.Second
)

// Removing runs remove, which deletes the rows that meet a condition, so that their loss
// counts as lawful. Such a row can lie only in span. Nothing is taken as gone until the sealer has looked.
func (b *Book) Removing(ctx context.Context, table string, span Span, remove func() error, condition string, args ...any) error {
	t := Sealed(table)
	if t == nil || b.Key == nil {
		return remove()
	}
	// Rows that arrive from here on may go too, without being listed. The sealer sees to those.
	notice := Header{Table: table, Span: span, Act: Opened, Number: now()}
	if err := b.Write(ctx, Receipt, &List{Header: notice}); err != nil {
		return err
	}
	listing, listCtx := errgroup.WithContext(ctx)
	listed := make(chan struct{})
	listing.Go(func() error {
		defer close(listed)
		return b.listLeaving(listCtx, t, notice.Number, condition, args)
	})
	listing.Go(func() error { return b.keepOpen(listCtx, notice, listed) })
	if err := listing.Wait(); err != nil {
		return err
	}
	if err := remove(); err != nil {
		return err
	}
	notice.Act = Closed
	return b.Write(ctx, Receipt, &List{Header: notice})
}

func (b *Book) listLeaving(ctx context.Context, t *Table, removal uint64, condition string, args []any) error {
	var leaves []Leaf
	flush := func() error {
		if len(leaves) == 0 {
			return nil
		}
		defer func() { leaves = leaves[:0] }()
		return b.Write(ctx, Receipt, NewList(t, Leaving, removal, leaves))
	}
	err := b.EachRow(ctx, t, func(leaf Leaf) error {
		if leaves = append(leaves, leaf); len(leaves) < MaxLeaves {
			return nil
		}
		return flush()
	}, condition, args...)
	if err != nil {
		return err
	}
	return flush()
}

func (b *Book) keepOpen(ctx context.Context, notice Header, done <-chan struct{}) error {
	for last, tick, ended := time.Now(), time.Tick(openedEvery), false; !ended; last = time.Now() {
		select {
		case <-done:
			ended = true
		case <-tick:
			if err := b.Write(ctx, Receipt, &List{Header: notice}); err != nil {
				return err
			}
		}
		if time.Since(last) > Abandoned-openedEvery {
			return errors.New("the removal stalled while it listed its rows, and must begin again")
		}
	}
	return nil
}

// rowHash names a row in a statement.
func (t *Table) rowHash() string {
	return "reinterpretAsUInt64(SHA256(toString(tuple" + clickhouse.List(t.columns(), func(name string) string { return name }) + ")))"
}

// Discard deletes the rows that have some leaves, with no receipt: they had none.
func (b *Book) Discard(ctx context.Context, t *Table, leaves []Leaf) error {
	const perStatement = 4000
	for some := range slices.Chunk(leaves, perStatement) {
		var hash uint64
		var hashes []uint64
		at := t.PlaceSQL() + " IN " + clickhouse.List(Places(some), clickhouse.Number)
		err := b.client.Each(ctx, b.scan(t, func(leaf Leaf) error {
			if slices.Contains(some, leaf) {
				hashes = append(hashes, hash)
			}
			return nil
		}, &hash), t.query(at, t.rowHash()))
		if err == nil && len(hashes) > 0 {
			err = b.client.Mutate(ctx, t.Name, "DELETE WHERE "+at+" AND "+t.rowHash()+" IN "+clickhouse.List(hashes, clickhouse.Number))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
