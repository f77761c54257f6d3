package binlog

import (
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

const (
	tableIDSize = 6
	// MariaDB's COMPRESSED columns.
	typeCompressedBlob    = 140
	typeCompressedVarchar = 141
)

// Column says how one column is written in a row image.
type Column struct {
	Type byte
	// A value has size bytes, or as many as its first prefix bytes say.
	size, prefix uint64
	Unsigned     bool
	// 0 if the server does not log it.
	Collation uint64

	// Slot is where in an Image the caller wants the value, or 0 for nowhere.
	Slot   uint8
	toUTF8 func([]byte) []byte
}

// TableMap is the log's description of a table, which precedes its rows.
type TableMap struct {
	Columns []Column
	// Nil unless binlog_row_metadata is FULL.
	Names         []string
	HasSignedness bool
}

// TableID returns the id that a table map or a rows event begins with.
func (e *Event) TableID() uint64 { return (&cursor{rest: e.Body}).uint(tableIDSize) }

// TableName reads the start of a table map. The rest is for ParseTableMap.
func (e *Event) TableName() (database, table string, rest []byte) {
	c := cursor{rest: e.Body}
	c.take(tableIDSize + 2) // and flags
	database = string(c.take(c.uint(1)))
	c.take(1)
	table = string(c.take(c.uint(1)))
	c.take(1)
	return database, table, c.rest
}

// ParseTableMap reads what follows the table's name.
func ParseTableMap(rest []byte, mariaDB bool) (*TableMap, error) {
	c := cursor{rest: rest}
	types := c.take(c.packed())
	meta := cursor{rest: c.take(c.packed())}
	c.bitmap(len(types)) // which columns may be NULL
	m := &TableMap{Columns: make([]Column, len(types))}
	for i, sqlType := range types {
		var err error
		if m.Columns[i], err = parseColumn(sqlType, &meta); err != nil {
			return nil, err
		}
	}
	for len(c.rest) > 0 {
		kind := c.uint(1)
		if !m.parseOptional(kind, &cursor{rest: c.take(c.packed())}, mariaDB) {
			return nil, ErrDamaged
		}
	}
	if c.short || meta.short || len(types) == 0 {
		return nil, ErrDamaged
	}
	return m, nil
}

var fixedSizes = map[byte]uint64{
	gomysql.MYSQL_TYPE_NULL: 0, gomysql.MYSQL_TYPE_TINY: 1, gomysql.MYSQL_TYPE_SHORT: 2, gomysql.MYSQL_TYPE_INT24: 3,
	gomysql.MYSQL_TYPE_LONG: 4, gomysql.MYSQL_TYPE_LONGLONG: 8, gomysql.MYSQL_TYPE_YEAR: 1, gomysql.MYSQL_TYPE_DATE: 3,
	gomysql.MYSQL_TYPE_TIME: 3, gomysql.MYSQL_TYPE_TIMESTAMP: 4, gomysql.MYSQL_TYPE_DATETIME: 8,
	gomysql.MYSQL_TYPE_TIME2: 3, gomysql.MYSQL_TYPE_TIMESTAMP2: 4, gomysql.MYSQL_TYPE_DATETIME2: 5,
}

func parseColumn(sqlType byte, meta *cursor) (Column, error) {
	size, fixed := fixedSizes[sqlType]
	col := Column{Type: sqlType, size: size}
	switch sqlType {
	case gomysql.MYSQL_TYPE_TIME2, gomysql.MYSQL_TYPE_TIMESTAMP2, gomysql.MYSQL_TYPE_DATETIME2:
		col.size += (meta.uint(1) + 1) / 2 // two decimals to a byte
	case gomysql.MYSQL_TYPE_FLOAT, gomysql.MYSQL_TYPE_DOUBLE:
		col.size = meta.uint(1)
	case gomysql.MYSQL_TYPE_NEWDECIMAL:
		precision, scale := meta.uint(1), meta.uint(1)
		col.size = decimalSize(precision-scale) + decimalSize(scale)
	case gomysql.MYSQL_TYPE_BIT:
		col.size = (meta.uint(1)+7)/8 + meta.uint(1)
	case gomysql.MYSQL_TYPE_VARCHAR, gomysql.MYSQL_TYPE_VAR_STRING, typeCompressedVarchar:
		col.prefix = prefixFor(meta.uint(2))
	case gomysql.MYSQL_TYPE_BLOB, gomysql.MYSQL_TYPE_JSON, gomysql.MYSQL_TYPE_GEOMETRY, gomysql.MYSQL_TYPE_VECTOR, typeCompressedBlob:
		col.prefix = meta.uint(1)
	case gomysql.MYSQL_TYPE_STRING:
		// The real type's byte also holds, inverted, the two high bits of a CHAR's length.
		const lengthBits = 0x30
		realType, length := meta.uint(1), meta.uint(1)
		col.Type = byte(realType | lengthBits)
		if col.Type == gomysql.MYSQL_TYPE_STRING {
			col.prefix = prefixFor(length | (^realType&lengthBits)<<4)
		} else {
			col.size = length // ENUM or SET
		}
	default:
		if !fixed {
			return col, fmt.Errorf("a column has the unknown type %d", sqlType)
		}
	}
	return col, nil
}

func prefixFor(maxLength uint64) uint64 {
	if maxLength > 255 {
		return 2
	}
	return 1
}

// decimalSize is four bytes for each nine digits, and a byte for each two of the rest.
func decimalSize(digits uint64) uint64 { return digits/9*4 + (digits%9+1)/2 }

func (m *TableMap) parseOptional(kind uint64, c *cursor, mariaDB bool) (ok bool) {
	const signedness, defaultCharset, columnCharsets, columnNames = 1, 2, 3, 4
	var numeric, textual []*Column
	for i := range m.Columns {
		switch col := &m.Columns[i]; {
		case col.IsInteger(), col.Type == gomysql.MYSQL_TYPE_NEWDECIMAL, col.Type == gomysql.MYSQL_TYPE_FLOAT,
			col.Type == gomysql.MYSQL_TYPE_DOUBLE, col.Type == gomysql.MYSQL_TYPE_YEAR:
			numeric = append(numeric, col)
		case col.IsText(), col.Type == typeCompressedBlob, col.Type == typeCompressedVarchar,
			mariaDB && col.Type == gomysql.MYSQL_TYPE_GEOMETRY:
			textual = append(textual, col)
		}
	}
	switch kind {
	case signedness:
		m.HasSignedness = true
		for i, col := range numeric {
			col.Unsigned = i/8 < len(c.rest) && c.rest[i/8]&(0x80>>(i%8)) != 0
		}
	case defaultCharset:
		usual := c.packed()
		for _, col := range textual {
			col.Collation = usual
		}
		for len(c.rest) > 0 {
			if i, collation := c.packed(), c.packed(); i < uint64(len(textual)) {
				textual[i].Collation = collation
			}
		}
	case columnCharsets:
		for _, col := range textual {
			col.Collation = c.packed()
		}
	case columnNames:
		m.Names = make([]string, len(m.Columns))
		for i := range m.Names {
			m.Names[i] = string(c.take(c.packed()))
		}
	}
	return !c.short
}

// IsInteger reports whether the column is of any integer type.
func (col *Column) IsInteger() bool {
	switch col.Type {
	case gomysql.MYSQL_TYPE_TINY, gomysql.MYSQL_TYPE_SHORT, gomysql.MYSQL_TYPE_INT24, gomysql.MYSQL_TYPE_LONG, gomysql.MYSQL_TYPE_LONGLONG:
		return true
	}
	return false
}

// IsText reports whether the column holds characters or bytes.
func (col *Column) IsText() bool {
	switch col.Type {
	case gomysql.MYSQL_TYPE_VARCHAR, gomysql.MYSQL_TYPE_VAR_STRING, gomysql.MYSQL_TYPE_STRING, gomysql.MYSQL_TYPE_BLOB:
		return true
	}
	return false
}
