package wildfire

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

// KeepsMonths is how long Wildfire keeps messages in MySQL.
const KeepsMonths = 35

// FilteredTable is where the word filter keeps what it caught, in MySQL even at a MongoDB site.
const FilteredTable = "t_sensitive_messages"

// TableKind is one family of Wildfire's sharded tables or collections.
type TableKind int

// The kinds of table that the archive reads.
const (
	OtherTable TableKind = iota
	BodyTable
	UserTable
	GroupTable
)

// TableKinds lists the kinds that the archive reads.
var TableKinds = []TableKind{BodyTable, UserTable, GroupTable}

var tableFamilies = [...]struct {
	prefix string
	shards int
}{
	BodyTable:  {"t_messages_", 36},
	UserTable:  {"t_user_messages_", 128},
	GroupTable: {"t_group_messages_", 128},
}

// Shards returns how many tables of this kind Wildfire creates.
func (k TableKind) Shards() int { return tableFamilies[k].shards }

// Table names one shard.
func (k TableKind) Table(shard int) string { return tableFamilies[k].prefix + strconv.Itoa(shard) }

// KindOf classifies a table by its whole name, so that backups and the shadow
// tables of online schema changes are left alone.
func KindOf(table string) TableKind {
	kind, _ := ParseTable(table)
	return kind
}

// ParseTable is KindOf with the table's shard.
func ParseTable(table string) (TableKind, int) {
	table = strings.ToLower(table)
	for _, kind := range TableKinds {
		shard, err := strconv.Atoi(strings.TrimPrefix(table, tableFamilies[kind].prefix))
		if err == nil && shard >= 0 && shard < kind.Shards() && kind.Table(shard) == table {
			return kind, shard
		}
	}
	return OtherTable, 0
}

// TimelineShard returns the timeline table of a user or super group.
func TimelineShard(id string) int {
	var javaHash int32
	for _, unit := range utf16.Encode([]rune(id)) {
		javaHash = 31*javaHash + int32(unit)
	}
	shard := int(javaHash) % UserTable.Shards()
	return max(shard, -shard)
}
