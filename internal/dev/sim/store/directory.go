package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// What the directory holds that no archive may.
const (
	Secret       = "secret-7f3a9c"
	MobilePrefix = "1380013"
	Address      = "中关村大街1号"
)

// EntryKey names a row of the directory. Kind is "user", "group", "member", "channel", "subscriber", "chatroom" or "robot".
type EntryKey struct{ Kind, ID, Member string }

// Entry is the state of such a row.
type Entry struct {
	Name, Login, Owner string
	// Type is the row's _type, _status or _state.
	Type int32
	// Joined is in Unix milliseconds.
	Joined               int64
	Super, SharesHistory bool
	// Destroyed is for a user, whose row stays.
	Destroyed bool
	// Deleted means that the row is gone.
	Deleted bool
}

// Directory is the MySQL database with Wildfire's users and groups. Its calls are retried as a Store's are.
type Directory struct{ store *mysqlStore }

// OpenDirectory connects, and creates the tables.
func OpenDirectory(ctx context.Context, url string) (*Directory, error) {
	opened, err := openMySQL(ctx, url, Options{Zone: time.UTC})
	if err != nil {
		return nil, err
	}
	d := &Directory{opened.(*mysqlStore)}
	statements := []string{filteredDDL}
	for _, t := range directoryTables {
		statements = append(statements, fmt.Sprintf(
			"CREATE TABLE IF NOT EXISTS %s (id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, %s, UNIQUE KEY (%s)) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci",
			t.name, t.columns, strings.Join(t.key, ", ")))
	}
	for _, ddl := range statements {
		if _, err := d.store.exec(ctx, ddl); err != nil {
			return nil, errors.Join(err, d.Close())
		}
	}
	return d, nil
}

// Close disconnects.
func (d *Directory) Close() error { return d.store.Close() }

// Put inserts or updates a row as Wildfire does, or deletes it. at is in Unix milliseconds.
func (d *Directory) Put(ctx context.Context, key EntryKey, e Entry, at int64) error {
	t := directoryTables[key.Kind]
	args := []any{key.ID, key.Member}[:len(t.key)]
	if e.Deleted {
		_, err := d.store.exec(ctx, "DELETE FROM "+t.name+" WHERE "+strings.Join(t.key, " = ? AND ")+" = ?", args...)
		return err
	}
	values := t.values(e)
	values["_dt"] = at
	names := slices.Sorted(maps.Keys(values))
	updates := make([]string, len(names))
	for i, name := range names {
		args, updates[i] = append(args, values[name]), fmt.Sprintf("%s = VALUES(%[1]s)", name)
	}
	_, err := d.store.exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s) ON DUPLICATE KEY UPDATE %s",
		t.name, strings.Join(slices.Concat(t.key, names), ", "), strings.Repeat(", ?", len(args)-1), strings.Join(updates, ", ")), args...)
	return err
}

const (
	idColumn   = " VARCHAR(64) COLLATE utf8mb4_bin NOT NULL, "
	textColumn = " VARCHAR(64) DEFAULT '', "
	urlColumn  = " VARCHAR(1024) DEFAULT '', "
	flagColumn = " TINYINT NOT NULL DEFAULT 0, "
)

// The tables as Wildfire 1.2.4 leaves them, without the indexes that only it needs.
var directoryTables = map[string]struct {
	name, columns string
	key           []string
	values        func(Entry) map[string]any
}{
	"user": {
		"t_user", "_uid" + idColumn + "_name" + idColumn + "_display_name" + textColumn + "_gender INT NOT NULL DEFAULT 0, _portrait" + urlColumn +
			"_mobile" + textColumn + "_email" + textColumn + "_address" + textColumn + "_company" + textColumn + "_social" + textColumn +
			"_passwd_md5" + textColumn + "_salt" + textColumn + "_extra TEXT, _type" + flagColumn +
			"_dt BIGINT NOT NULL, _createTime DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, _deleted TINYINT DEFAULT 0",
		[]string{"_uid"},
		func(e Entry) map[string]any {
			return map[string]any{"_name": e.Login, "_display_name": e.Name, "_type": e.Type, "_deleted": e.Destroyed,
				"_mobile": MobilePrefix + "8000", "_address": Address, "_passwd_md5": Secret}
		},
	},
	"group": {
		"t_group", "_gid" + idColumn + "_name" + textColumn + "_portrait" + urlColumn + "_owner" + idColumn + "_type" + flagColumn +
			"_extra TEXT, _dt BIGINT NOT NULL, _member_count INT DEFAULT 0, _member_dt BIGINT NOT NULL DEFAULT 0, " +
			"_createTime DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, _mute" + flagColumn + "_join_type" + flagColumn + "_private_chat" + flagColumn +
			"_searchable INT NOT NULL DEFAULT 0, _history_message" + flagColumn + "_max_member_count INT NOT NULL DEFAULT 2000, _super_group TINYINT NOT NULL DEFAULT 0",
		[]string{"_gid"},
		func(e Entry) map[string]any {
			return map[string]any{"_name": e.Name, "_owner": e.Owner, "_history_message": e.SharesHistory, "_super_group": e.Super}
		},
	},
	"member": {
		"t_group_member", "_gid" + idColumn + "_mid" + idColumn + "_alias" + textColumn + "_type" + flagColumn + "_dt BIGINT NOT NULL, _create_dt BIGINT DEFAULT 0, _extra TEXT",
		[]string{"_gid", "_mid"},
		func(e Entry) map[string]any {
			return map[string]any{"_alias": e.Name, "_type": e.Type, "_create_dt": e.Joined}
		},
	},
	"channel": {
		"t_channel", "_cid" + idColumn + "_name" + textColumn + "_portrait" + urlColumn + "_owner" + idColumn + "_status INT NOT NULL DEFAULT 0, _desc TEXT, " +
			"_secret" + textColumn + "_callback" + urlColumn + "_extra TEXT, _automatic" + flagColumn + "_dt BIGINT NOT NULL, _menu BLOB",
		[]string{"_cid"},
		func(e Entry) map[string]any {
			return map[string]any{"_name": e.Name, "_owner": e.Owner, "_status": e.Type, "_secret": Secret}
		},
	},
	"subscriber": {
		"t_channel_listener", "_cid" + idColumn + "_mid" + idColumn + "_dt BIGINT NOT NULL",
		[]string{"_cid", "_mid"},
		func(Entry) map[string]any { return map[string]any{} },
	},
	"chatroom": {
		"t_chatroom", "_cid" + idColumn + "_title" + textColumn + "_portrait" + urlColumn + "_state" + flagColumn + "_desc TEXT, _extra TEXT, _dt BIGINT NOT NULL",
		[]string{"_cid"},
		func(e Entry) map[string]any { return map[string]any{"_title": e.Name, "_state": e.Type} },
	},
	"robot": {
		"t_robot", "_uid" + idColumn + "_owner" + idColumn + "_secret" + textColumn + "_callback" + urlColumn + "_state" + flagColumn + "_extra TEXT, _dt BIGINT NOT NULL",
		[]string{"_uid"},
		func(e Entry) map[string]any {
			return map[string]any{"_owner": e.Owner, "_state": e.Type, "_secret": Secret}
		},
	},
}
