package receipt

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dchest/siphash"

	"wfarchive/internal/clickhouse"
)

// Leaf stands for one row. Key and Value are hashes under the secret, so
// without it they tell nothing of the row, and no other row can be made to fit them.
type Leaf struct {
	Place   int64
	Version uint64
	Key     uint64
	Value   uint32
}

const (
	// Six bytes keep apart the rows of a message to a million people.
	keyBytes = 6
	// The hashes change with a place's high bits, which for mids is every 19 hours.
	// So an erased person's rows cannot be followed from day to day.
	saltShift = 47
)

// Compare orders leaves by place, and within one as they were written.
func Compare(a, b Leaf) int {
	switch {
	case a.Place != b.Place:
		return cmp.Compare(a.Place, b.Place)
	case a.Version != b.Version:
		return cmp.Compare(a.Version, b.Version)
	default:
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value))
	}
}

// columns lists all that the leaves are made of, each once.
func (t *Table) columns() (names []string) {
	for _, name := range slices.Concat([]string{t.Place, t.Version}, t.Key, t.Value) {
		if name = strings.TrimPrefix(name, isZero); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// hasher makes the leaves of rows that are held as a slice for each column.
// Writing and reading both use it, so they cannot disagree.
type hasher struct {
	secret         [2]uint64
	place, version reflect.Value
	key, value     []field
	buffer         []byte
}

type field struct {
	values   reflect.Value
	onlyZero bool
}

func (k *Key) hasher(t *Table, columns map[string]any) (*hasher, error) {
	for _, name := range t.columns() {
		if columns[name] == nil {
			return nil, fmt.Errorf("rows of %s cannot be sealed without their column %s", t.Name, name)
		}
	}
	fields := func(names []string) (all []field) {
		for _, name := range names {
			name, onlyZero := strings.CutPrefix(name, isZero)
			all = append(all, field{reflect.ValueOf(columns[name]), onlyZero})
		}
		return all
	}
	return &hasher{secret: k.leaf, place: reflect.ValueOf(columns[t.Place]), version: reflect.ValueOf(columns[t.Version]), key: fields(t.Key), value: fields(t.Value)}, nil
}

func (h *hasher) leaf(row int) (leaf Leaf) {
	if h.place.IsValid() {
		leaf.Place = int64(number(h.place.Index(row)))
	}
	if h.version.IsValid() {
		leaf.Version = number(h.version.Index(row))
	}
	leaf.Key = h.hash(leaf.Place, h.key, row) >> (64 - 8*keyBytes)
	leaf.Value = uint32(h.hash(leaf.Place, h.value, row))
	return leaf
}

func (h *hasher) hash(place int64, fields []field, row int) uint64 {
	text := binary.AppendVarint(h.buffer[:0], place>>saltShift)
	for _, f := range fields {
		switch value := f.values.Index(row); {
		case f.onlyZero:
			text = binary.AppendUvarint(text, min(number(value), 1))
		case value.Kind() == reflect.String:
			text = append(binary.AppendUvarint(text, uint64(value.Len())), value.String()...)
		case value.Kind() == reflect.Slice, value.Kind() == reflect.Array:
			text = append(binary.AppendUvarint(text, uint64(value.Len())), value.Bytes()...)
		default:
			text = binary.AppendUvarint(text, number(value))
		}
	}
	h.buffer = text
	return siphash.Hash(h.secret[0], h.secret[1], text)
}

func number(value reflect.Value) uint64 {
	switch {
	case value.CanInt():
		return uint64(value.Int())
	case value.CanUint():
		return value.Uint()
	case value.Kind() != reflect.Bool:
		return uint64(value.Interface().(time.Time).UnixMicro())
	case value.Bool():
		return 1
	default:
		return 0
	}
}

// leaves makes those of rows that are about to be written.
func (k *Key) leaves(t *Table, columns map[string]any) ([]Leaf, error) {
	h, err := k.hasher(t, columns)
	if err != nil {
		return nil, err
	}
	leaves := make([]Leaf, h.key[0].values.Len())
	for row := range leaves {
		leaves[row] = h.leaf(row)
	}
	return leaves, nil
}

// EachRow gives the leaf of each stored row that meets a condition, in the order of places.
// The server sorts on disk if it must, and visit may pause for long.
func (b *Book) EachRow(ctx context.Context, t *Table, visit func(Leaf) error, condition string, args ...any) error {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	return b.client.Each(ctx, b.scan(t, visit), t.query(condition)+" ORDER BY "+t.PlaceSQL()+" "+clickhouse.SortOnDisk, args...)
}

// Present returns the leaves of all stored rows at some places.
func (b *Book) Present(ctx context.Context, t *Table, places []int64) (map[Leaf]bool, error) {
	present := map[Leaf]bool{}
	return present, clickhouse.EachWanted(ctx, b.client, places, b.scan(t, func(leaf Leaf) error {
		present[leaf] = true
		return nil
	}), t.query(t.PlaceSQL()+" IN wanted"))
}

func (t *Table) query(condition string, extra ...string) string {
	columns := t.columns()
	for i, name := range columns {
		columns[i] = cmp.Or(t.ReadAs[name], name)
	}
	return "SELECT " + strings.Join(append(columns, extra...), ", ") + " FROM " + t.Name + " WHERE " + condition
}

// scan reads a row of Table.query, and any further columns into extra.
func (b *Book) scan(t *Table, visit func(Leaf) error, extra ...any) func(clickhouse.Rows) error {
	var h *hasher
	var into []any
	return func(row clickhouse.Rows) (err error) {
		if h == nil {
			columns := map[string]any{}
			for i, name := range t.columns() {
				values := reflect.MakeSlice(reflect.SliceOf(row.ColumnTypes()[i].ScanType()), 1, 1)
				columns[name] = values.Interface()
				into = append(into, values.Index(0).Addr().Interface())
			}
			into = append(into, extra...)
			if h, err = b.Key.hasher(t, columns); err != nil {
				return err
			}
		}
		if err := row.Scan(into...); err != nil {
			return err
		}
		return visit(h.leaf(0))
	}
}

// Places lists the places of some leaves, each once.
func Places(leaves []Leaf) []int64 {
	places := make([]int64, len(leaves))
	for i, leaf := range leaves {
		places[i] = leaf.Place
	}
	slices.Sort(places)
	return slices.Compact(places)
}
