package receipt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"wfarchive/internal/clickhouse"
)

// Kind tells apart the rows of the table seals. Each has its partition.
type Kind uint8

// The kinds.
const (
	// Receipt is a writer's word, and goes once it is sealed.
	Receipt Kind = iota + 1
	// Block is the leaves that a seal names.
	Block
	// Seal is a link of the chain.
	Seal
)

// Act is what a list says of its leaves. A check applies the blocks of one seal in this order.
type Act uint8

// The acts.
const (
	// Stored rows must be there. In a receipt, that waits until the write is confirmed.
	Stored Act = iota + 1
	// Attempted rows may be there: their write was cut short.
	Attempted
	// Removed rows must not be there.
	Removed
	// Leaving rows may be gone, by a removal that is yet to be looked into.
	Leaving
	// Opened and Closed have no leaves. Between them, any row of their span may go.
	Opened
	Closed
)

// Header describes a list.
type Header struct {
	// ID authenticates the whole list.
	ID    uint64 `json:"id,string"`
	Table string `json:"table"`
	Span
	Act   Act    `json:"act"`
	Count uint32 `json:"count"`
	// Number is that of a block's seal, or a receipt's time in nanoseconds. Those of one removal share it.
	Number uint64 `json:"-"`
	// Confirms names the earlier receipts of its writer whose rows were stored.
	Confirms []uint64 `json:"-"`
	// Age is by ClickHouse's clock, and not authenticated.
	Age time.Duration `json:"-"`
}

// List is a receipt or a block: leaves of one table, in the order of their places.
type List struct {
	Header
	Leaves []Leaf
}

// MaxLeaves bounds a list.
const MaxLeaves = 1 << 16

// NewList describes leaves that are in order.
func NewList(t *Table, act Act, number uint64, leaves []Leaf) *List {
	span := Span{leaves[0].Place, leaves[len(leaves)-1].Place}
	return &List{Header{Table: t.Name, Span: span, Act: act, Count: uint32(len(leaves)), Number: number}, leaves}
}

// encode writes one field after another, which is how they compress best.
func encode(leaves []Leaf) []byte {
	data := make([]byte, 0, 16*len(leaves))
	var last Leaf
	for _, leaf := range leaves {
		data, last.Place = binary.AppendVarint(data, leaf.Place-last.Place), leaf.Place
	}
	for _, leaf := range leaves {
		data, last.Version = binary.AppendVarint(data, int64(leaf.Version-last.Version)), leaf.Version
	}
	for _, leaf := range leaves {
		data = binary.LittleEndian.AppendUint64(data, leaf.Key)[:len(data)+keyBytes]
	}
	for _, leaf := range leaves {
		data = binary.LittleEndian.AppendUint32(data, leaf.Value)
	}
	return data
}

var errUnreadable = errors.New("the leaves cannot be read")

func decode(data []byte, count uint32) ([]Leaf, error) {
	if count > MaxLeaves {
		return nil, errUnreadable
	}
	leaves := make([]Leaf, count)
	var last Leaf
	for i := range 2 * len(leaves) {
		step, size := binary.Varint(data)
		if size <= 0 {
			return nil, errUnreadable
		}
		data = data[size:]
		if i < len(leaves) {
			last.Place += step
			leaves[i].Place = last.Place
		} else {
			last.Version += uint64(step)
			leaves[i-len(leaves)].Version = last.Version
		}
	}
	if len(data) != len(leaves)*(keyBytes+4) {
		return nil, errUnreadable
	}
	values := data[len(leaves)*keyBytes:]
	for i := range leaves {
		// The bytes after a key are the next key's, or the first value's.
		leaves[i].Key = binary.LittleEndian.Uint64(data[i*keyBytes:]) & (1<<(8*keyBytes) - 1)
		leaves[i].Value = binary.LittleEndian.Uint32(values[i*4:])
	}
	return leaves, nil
}

func (k *Key) id(kind Kind, h Header, data []byte) uint64 {
	return k.Tag(fmt.Sprintln("list", kind, h.Table, h.First, h.Last, h.Act, h.Count, h.Number, h.Confirms), data)
}

// Write stores lists at once, and gives each its ID.
func (b *Book) Write(ctx context.Context, kind Kind, lists ...*List) error {
	data := map[*List][]byte{}
	for _, list := range lists {
		data[list] = encode(list.Leaves)
		list.ID = b.Key.id(kind, list.Header, data[list])
	}
	return clickhouse.Insert(ctx, b.client, "seals", lists,
		clickhouse.Col("kind", func(*List) uint8 { return uint8(kind) }),
		clickhouse.Col("signer", func(*List) uint64 { return b.Key.Signer }),
		clickhouse.Col("id", func(l *List) uint64 { return l.ID }),
		clickhouse.Col("table_name", func(l *List) string { return l.Table }),
		clickhouse.Col("first_place", func(l *List) int64 { return l.First }),
		clickhouse.Col("last_place", func(l *List) int64 { return l.Last }),
		clickhouse.Col("act", func(l *List) uint8 { return uint8(l.Act) }),
		clickhouse.Col("leaves", func(l *List) uint32 { return l.Count }),
		clickhouse.Col("number", func(l *List) uint64 { return l.Number }),
		clickhouse.Col("confirms", func(l *List) []uint64 { return l.Confirms }),
		clickhouse.Col("data", func(l *List) []byte { return data[l] }))
}

// Own is the condition that a row of seals is of some kinds, and under this key.
func (b *Book) Own(kinds ...Kind) string {
	return "signer = " + clickhouse.Number(b.Key.Signer) + " AND kind IN " + clickhouse.List(kinds, func(k Kind) string { return clickhouse.Number(int(k)) })
}

// Touching is the condition that a list has places of a table in a span.
func Touching(t *Table, s Span) string {
	return fmt.Sprintf("table_name = '%s' AND first_place <= %d AND last_place >= %d", t.Name, s.Last, s.First)
}

const headerFields = "kind, id, table_name, first_place, last_place, act, leaves, number, confirms, age('millisecond', stored_at, now64(3))"

func scanHeader(row clickhouse.Rows, extra ...any) (kind Kind, h Header, err error) {
	var millis int64
	err = row.Scan(append([]any{(*uint8)(&kind), &h.ID, &h.Table, &h.First, &h.Last, (*uint8)(&h.Act), &h.Count, &h.Number, &h.Confirms, &millis}, extra...)...)
	h.Age = time.Duration(millis) * time.Millisecond
	return kind, h, err
}

// EachHeader gives those of the lists that meet a condition, all as of one moment. Nothing vouches for a header alone.
func (b *Book) EachHeader(ctx context.Context, condition string, visit func(Kind, Header)) error {
	return b.client.Each(ctx, func(row clickhouse.Rows) error {
		kind, h, err := scanHeader(row)
		if err == nil {
			visit(kind, h)
		}
		return err
	}, "SELECT "+headerFields+" FROM seals WHERE "+condition)
}

// EachList gives the lists that meet a condition, and passes over any that this key did not write.
func (b *Book) EachList(ctx context.Context, condition string, visit func(*List), tables ...clickhouse.Table) error {
	return b.client.EachWith(clickhouse.WithSettings(ctx, clickhouse.Settings{"max_block_size": 16}), func(row clickhouse.Rows) error {
		var data []byte
		kind, h, err := scanHeader(row, &data)
		if err != nil || b.Key.id(kind, h, data) != h.ID {
			return err
		}
		leaves, err := decode(data, h.Count)
		if err == nil {
			visit(&List{h, leaves})
		}
		return err
	}, "SELECT "+headerFields+", data FROM seals WHERE "+condition, tables...)
}

// Load returns those of some lists that are there and whole, by ID.
func (b *Book) Load(ctx context.Context, headers []Header) (map[uint64]*List, error) {
	lists := map[uint64]*List{}
	if len(headers) == 0 {
		return lists, nil
	}
	firsts, ids := make([]int64, len(headers)), make([]uint64, len(headers))
	for i, h := range headers {
		firsts[i], ids[i] = h.First, h.ID
	}
	return lists, b.EachList(ctx, b.Own(Receipt, Block)+" AND (first_place, id) IN wanted",
		func(list *List) { lists[list.ID] = list }, clickhouse.Pairs("wanted", firsts, ids))
}
