package mysql

import (
	"slices"
	"strings"

	"wfarchive/schema"
)

// A column that has no field here is never decoded from the log, and never selected.
var directoryTables = []optionalTable{
	directoryTable("t_user", "the names of users",
		need("_uid", targetField), need("_name", loginField), need("_display_name", nameField),
		skip("_gender _portrait _mobile _email _address _company _social _passwd_md5 _salt _extra"),
		use("_type", typeField), need("_dt", changedField), skip("_createtime"), use("_deleted", endedField)),
	directoryTable("t_group", "the names of groups",
		need("_gid", targetField), need("_name", nameField), skip("_portrait"), use("_owner", ownerField), use("_type", typeField),
		skip("_extra"), need("_dt", changedField), skip("_member_count _member_dt _createtime _mute _join_type _private_chat _searchable"),
		use("_history_message", historyField), skip("_max_member_count"), use("_super_group", superField), use("_deleted", endedField)),
	directoryTable("t_group_member", "who was in which group",
		need("_gid", targetField), need("_mid", toField), use("_alias", nameField), need("_type", typeField),
		need("_dt", changedField), use("_create_dt", joinedField)),
	directoryTable("t_channel", "the names of channels",
		need("_cid", targetField), need("_name", nameField), skip("_portrait"), use("_owner", ownerField), use("_status", typeField),
		skip("_desc _secret _callback _extra _automatic"), need("_dt", changedField)),
	directoryTable("t_channel_listener", "who subscribed to which channel",
		need("_cid", targetField), need("_mid", toField), need("_dt", changedField)),
	directoryTable("t_chatroom", "the titles of chatrooms",
		need("_cid", targetField), need("_title", nameField), skip("_portrait"), use("_state", typeField), skip("_desc _extra"), need("_dt", changedField)),
	directoryTable("t_robot", "the owners of robots",
		need("_uid", targetField), use("_owner", ownerField), skip("_secret _callback"), use("_state", typeField), skip("_extra"), need("_dt", changedField)),
}

func need(name string, meaning field) []wildfireColumn {
	return []wildfireColumn{{name, meaning, false}}
}

func use(name string, meaning field) []wildfireColumn { return []wildfireColumn{{name, meaning, true}} }

func skip(names string) (columns []wildfireColumn) {
	for name := range strings.FieldsSeq(names) {
		columns = append(columns, use(name, unused)...)
	}
	return columns
}

func directoryTable(name, holds string, columns ...[]wildfireColumn) optionalTable {
	kind := schema.DirectoryTables[name]
	return optionalTable{name: name, holds: holds, columns: append(need("id", idField), slices.Concat(columns...)...),
		events: func(into *schema.Batch, c rowChange) { into.Entries = appendEntries(into.Entries, kind, c) }}
}

// appendEntries gives the state before a change too. It is the only record of that name if the change overtook the copy.
func appendEntries(entries []*schema.Entry, kind schema.Entry_Kind, c rowChange) []*schema.Entry {
	if c.old == nil {
		return append(entries, entryOf(kind, c.new, c.version))
	}
	before := entryOf(kind, c.old, c.version-1)
	if c.new == nil {
		return append(entries, before, before.Deleted(c.version, c.at))
	}
	after := entryOf(kind, c.new, c.version)
	switch {
	case after.Key() != before.Key():
		after.ChangedAt = c.at
		return append(entries, before, before.Deleted(c.version, c.at), after)
	case after.State() == before.State():
		return entries
	case after.ChangedAt <= before.ChangedAt:
		// The writer has left _dt alone.
		after.ChangedAt = c.at
	}
	if kind == schema.Entry_USER && before.Ended && !after.Ended {
		after.JoinedAt = after.ChangedAt
	}
	return append(entries, before, after)
}

func entryOf(kind schema.Entry_Kind, r row, version uint64) *schema.Entry {
	e := &schema.Entry{
		Kind: kind, Id: string(r[targetField].Text), Member: string(r[toField].Text), Version: version, ChangedAt: r[changedField].Number,
		Ended: r[endedField].Number != 0, Name: string(r[nameField].Text), Login: string(r[loginField].Text), Owner: string(r[ownerField].Text),
		Type: int32(r[typeField].Number), JoinedAt: r[joinedField].Number,
		SuperGroup: r[superField].Number != 0, HistoryMessage: r[historyField].Number != 0,
	}
	e.Normalize()
	return e
}
