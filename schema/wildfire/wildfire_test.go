package wildfire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyShardTablesAreRead(t *testing.T) {
	for table, kind := range map[string]TableKind{
		"t_messages_0": BodyTable, "T_Messages_35": BodyTable, "t_user_messages_127": UserTable, "t_group_messages_5": GroupTable,
		"t_messages": OtherTable, "t_messages_36": OtherTable, "t_messages_07": OtherTable, "t_messages_-1": OtherTable,
		"_t_messages_1_gho": OtherTable, "t_messages_1_old": OtherTable, "7": OtherTable,
	} {
		require.Equal(t, kind, KindOf(table), table)
	}
}

func TestPairsAreInJavaOrder(t *testing.T) {
	require.Equal(t, "alice|bob", PairTarget("bob", "alice"))
	// A surrogate pair sorts below U+FF21 in UTF-16, and above it in UTF-8.
	require.Equal(t, "😀|Ａ", PairTarget("Ａ", "😀"))
	require.Equal(t, "a😀|aＡ", PairTarget("aＡ", "a😀"))
	require.Equal(t, "al|alice", PairTarget("alice", "al"))
}
