package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// madeColumn is a column as a table map describes it, and a way to write its values.
type madeColumn struct {
	sqlType byte
	meta    []byte
	value   func() []byte
}

func little(n uint64, size int) []byte { return binary.LittleEndian.AppendUint64(nil, n)[:size] }

func big(n uint64, size int) []byte { return binary.BigEndian.AppendUint64(nil, n)[8-size:] }

func makeColumn(t *rapid.T) madeColumn {
	between := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "n") }
	random := func(size int) []byte { return rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "bytes") }
	fixed := func(sqlType byte, size int, meta ...byte) madeColumn {
		return madeColumn{sqlType, meta, func() []byte { return random(size) }}
	}
	prefixed := func(sqlType byte, prefix, longest int, meta ...byte) madeColumn {
		return madeColumn{sqlType, meta, func() []byte {
			size := between(0, min(longest, 300))
			return append(little(uint64(size), prefix), random(size)...)
		}}
	}
	moment := func() time.Time { return time.Unix(int64(between(1, math.MaxInt32)), 0).UTC() }
	decimals := between(0, 6)
	fraction := make([]byte, []int{0, 1, 1, 2, 2, 3, 3}[decimals])
	longest, prefix := rapid.SampledFrom([]int{between(1, 1020), 255, 256}).Draw(t, "longest"), 1
	if longest >= 256 {
		prefix = 2
	}
	blob, bits, members := between(1, 4), between(1, 64), between(1, 8)
	whole, scale := between(1, 35), between(0, 30)
	digitBytes := []int{0, 1, 1, 2, 2, 3, 3, 4, 4}
	return rapid.SampledFrom([]madeColumn{
		fixed(gomysql.MYSQL_TYPE_TINY, 1), fixed(gomysql.MYSQL_TYPE_SHORT, 2), fixed(gomysql.MYSQL_TYPE_INT24, 3),
		fixed(gomysql.MYSQL_TYPE_LONG, 4), fixed(gomysql.MYSQL_TYPE_LONGLONG, 8),
		fixed(gomysql.MYSQL_TYPE_FLOAT, 4, 4), fixed(gomysql.MYSQL_TYPE_DOUBLE, 8, 8), fixed(gomysql.MYSQL_TYPE_YEAR, 1),
		fixed(gomysql.MYSQL_TYPE_DATE, 3), fixed(gomysql.MYSQL_TYPE_TIME, 3), fixed(gomysql.MYSQL_TYPE_TIMESTAMP, 4),
		fixed(gomysql.MYSQL_TYPE_TIME2, 3+len(fraction), byte(decimals)),
		fixed(gomysql.MYSQL_TYPE_BIT, (bits+7)/8, byte(bits%8), byte(bits/8)),
		fixed(gomysql.MYSQL_TYPE_STRING, prefix, gomysql.MYSQL_TYPE_ENUM, byte(prefix)),
		fixed(gomysql.MYSQL_TYPE_STRING, members, gomysql.MYSQL_TYPE_SET, byte(members)),
		{gomysql.MYSQL_TYPE_NEWDECIMAL, []byte{byte(whole + scale), byte(scale)}, func() []byte {
			zero := make([]byte, whole/9*4+digitBytes[whole%9]+scale/9*4+digitBytes[scale%9])
			zero[0] = 0x80
			return zero
		}},
		prefixed(gomysql.MYSQL_TYPE_VARCHAR, prefix, longest, little(uint64(longest), 2)...),
		prefixed(gomysql.MYSQL_TYPE_STRING, prefix, longest, gomysql.MYSQL_TYPE_STRING^byte(longest>>8<<4), byte(longest)),
		prefixed(gomysql.MYSQL_TYPE_BLOB, blob, 255, byte(blob)), prefixed(gomysql.MYSQL_TYPE_GEOMETRY, 4, 30, 4),
		{gomysql.MYSQL_TYPE_JSON, []byte{4}, func() []byte { return []byte{2, 0, 0, 0, 4, 1} }},
		{gomysql.MYSQL_TYPE_TIMESTAMP2, []byte{byte(decimals)}, func() []byte { return append(big(uint64(moment().Unix()), 4), fraction...) }},
		{gomysql.MYSQL_TYPE_DATETIME, nil, func() []byte {
			digits, _ := strconv.ParseUint(moment().Format("20060102150405"), 10, 64)
			return little(digits, 8)
		}},
		{gomysql.MYSQL_TYPE_DATETIME2, []byte{byte(decimals)}, func() []byte {
			m := moment()
			packed := 1<<39 | (m.Year()*13+int(m.Month()))<<22 | m.Day()<<17 | m.Hour()<<12 | m.Minute()<<6 | m.Second()
			return append(big(uint64(packed), 5), fraction...)
		}},
	}).Draw(t, "column")
}

func makeBitmap(t *rapid.T, bits int) []byte {
	return rapid.SliceOfN(rapid.Byte(), (bits+7)/8, (bits+7)/8).Draw(t, "bitmap")
}

// makeEvents writes a table map, and a rows event of some kind for it.
func makeEvents(t *rapid.T) (tableMap, rows *Event, present []byte) {
	columns := rapid.SliceOfN(rapid.Custom(makeColumn), 1, 20).Draw(t, "columns")
	var types, meta []byte
	for _, col := range columns {
		types, meta = append(types, col.sqlType), append(meta, col.meta...)
	}
	start, count, signs := []byte{7, 0, 0, 0, 0, 0, 0, 0}, []byte{byte(len(columns))}, makeBitmap(t, len(columns))
	tableMap = &Event{Kind: replication.TABLE_MAP_EVENT, Body: slices.Concat(start, []byte("\x01d\x00\x01t\x00"),
		count, types, []byte{byte(len(meta))}, meta, makeBitmap(t, len(columns)), []byte{1, byte(len(signs))}, signs)}

	kinds := []replication.EventType{
		replication.WRITE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv1,
		replication.WRITE_ROWS_EVENTv2, replication.UPDATE_ROWS_EVENTv2, replication.DELETE_ROWS_EVENTv2,
	}
	kind, images := rapid.IntRange(0, len(kinds)-1).Draw(t, "kind"), 1
	if kind >= 3 {
		start = append(start, 2, 0) // no extra data
	}
	if kind%3 == 1 {
		images = 2
	}
	present = makeBitmap(t, len(columns))
	present[0] |= 1
	rows = &Event{Kind: kinds[kind], Body: slices.Concat(start, count, bytes.Repeat(present, images))}
	var logged []madeColumn
	for i, col := range columns {
		if isSet(present, i) {
			logged = append(logged, col)
		}
	}
	for range images * rapid.IntRange(1, 3).Draw(t, "rows") {
		nulls := makeBitmap(t, len(logged))
		rows.Body = append(rows.Body, nulls...)
		for i, col := range logged {
			if !isSet(nulls, i) {
				rows.Body = append(rows.Body, col.value()...)
			}
		}
	}
	return tableMap, rows, present
}

func libraryRows(t *rapid.T, tableMap, rows *Event) [][]any {
	const postHeaderSize = 8
	format := &Event{Kind: replication.FORMAT_DESCRIPTION_EVENT, Body: slices.Concat(
		[]byte{4, 0}, append([]byte("5.5.0"), make([]byte, 49)...), []byte{replication.EventHeaderSize}, bytes.Repeat([]byte{postHeaderSize}, 40))}
	parser := replication.NewBinlogParser()
	parser.SetParseTime(true)
	var parsed *replication.BinlogEvent
	for _, e := range []*Event{format, tableMap, rows} {
		var err error
		size := little(uint64(replication.EventHeaderSize+len(e.Body)), 4)
		parsed, err = parser.Parse(slices.Concat(make([]byte, 4), []byte{byte(e.Kind)}, make([]byte, 4), size, make([]byte, 6), e.Body))
		require.NoError(t, err)
	}
	return parsed.Event.(*replication.RowsEvent).Rows
}

func show(value any) string {
	switch v := reflect.ValueOf(value); {
	case value == nil:
		return `0 ""`
	case v.CanInt():
		return fmt.Sprintf(`%d ""`, v.Int())
	case v.CanUint():
		return fmt.Sprintf(`%d ""`, int64(v.Uint()))
	case v.Kind() == reflect.Struct:
		return show(value.(time.Time).Unix())
	}
	return fmt.Sprintf("0 %q", value)
}

// Columns of the other types are only passed over, and a wrong size shows in those that follow.
func sameAsTheLibrary(t *rapid.T) {
	tableMap, changes, present := makeEvents(t)
	_, _, description := tableMap.TableName()
	m, err := ParseTableMap(description, false)
	require.NoError(t, err)
	var decoded []int
	for i := range m.Columns {
		col := &m.Columns[i]
		isTime := slices.Contains([]byte{gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_DATETIME2, gomysql.MYSQL_TYPE_TIMESTAMP2}, col.Type)
		if isSet(present, i) && (col.IsInteger() || col.IsText() || isTime) {
			decoded = append(decoded, i)
			col.Slot = uint8(len(decoded))
		}
	}
	var want, got []string
	for _, row := range libraryRows(t, tableMap, changes) {
		want = append(want, "row")
		for _, i := range decoded {
			want = append(want, show(row[i]))
		}
	}
	rows, _ := changes.Rows()
	images := []*Image{{Values: make([]Value, 1+len(decoded))}, {Values: make([]Value, 1+len(decoded))}}
	require.NoError(t, rows.Each(m.Columns, images[0], images[1], func() error {
		for _, image := range images {
			if image.Size == 0 {
				continue
			}
			got = append(got, "row")
			for _, value := range image.Values[1:] {
				got = append(got, fmt.Sprintf("%d %q", value.Number, value.Text))
			}
		}
		return nil
	}))
	require.Equal(t, want, got)
}

func TestRowsAreDecodedAsTheLibraryDoes(t *testing.T) {
	for seed := range byte(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { rapid.MakeFuzz(sameAsTheLibrary)(t, choices(seed)) })
	}
}

func FuzzRowsAgainstTheLibrary(f *testing.F) {
	f.Add(make([]byte, 1<<10))
	f.Fuzz(rapid.MakeFuzz(sameAsTheLibrary))
}

// choices is more random bytes than the largest events take to make.
func choices(seed byte) []byte {
	random := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(random)
	return random
}
