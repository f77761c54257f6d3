package store

import (
	"strconv"
	"time"
)

// Kind is a family of shard tables, named by its prefix.
type Kind string

// The three families.
const (
	Bodies    Kind = "t_messages_"
	UserRows  Kind = "t_user_messages_"
	GroupRows Kind = "t_group_messages_"
)

// Table is one shard table or collection.
type Table struct {
	Kind  Kind
	Shard int
}

func (t Table) String() string { return string(t.Kind) + strconv.Itoa(t.Shard) }

// Tables lists every shard of the given families.
func Tables(kinds ...Kind) []Table {
	var all []Table
	for _, kind := range kinds {
		shards := 128
		if kind == Bodies {
			shards = 36
		}
		for shard := range shards {
			all = append(all, Table{kind, shard})
		}
	}
	return all
}

// Row is a *Body, *UserRow or *GroupRow.
type Row interface{ Table() Table }

// Conversation is the _type, _target and _line columns.
type Conversation struct {
	Type   int32
	Target string
	Line   int32
}

// Body is a row of t_messages_N.
type Body struct {
	Shard int
	Mid   int64
	From  string
	Conversation
	Data []byte
	// SearchableKey is nil where remote search is off.
	SearchableKey *string
	ContentType   int32
	To            string
	Time          time.Time
}

// UserRow is a row of t_user_messages_N.
type UserRow struct {
	Shard int
	Mid   int64
	User  string
	Seq   int64
	Conversation
	Directing   bool
	ContentType int32
	Time        time.Time
}

// GroupRow is a row of t_group_messages_N.
type GroupRow struct {
	Shard       int
	Mid         int64
	Sender      string
	Group       string
	Line        int32
	Seq         int64
	PersistFlag int32
	To          []string
	ContentType int32
	Duration    int32
	Time        time.Time
}

// Table is where the row belongs.
func (b *Body) Table() Table { return Table{Bodies, b.Shard} }

// Table is where the row belongs.
func (r *UserRow) Table() Table { return Table{UserRows, r.Shard} }

// Table is where the row belongs.
func (r *GroupRow) Table() Table { return Table{GroupRows, r.Shard} }

// Filter selects the rows that meet all of its non-zero fields.
type Filter struct {
	Mid          int64
	MaxMid       int64
	User         string
	Conversation *Conversation
	// Before is compared with _dt, and must be a whole second.
	Before time.Time
	// Limit caps the rows that one statement deletes.
	Limit int
}

// condition compares one column with a value, by =, < or <=.
type condition struct {
	column, operator string
	value            any
}

func (f Filter) conditions() []condition {
	var all []condition
	add := func(set bool, column, operator string, value any) {
		if set {
			all = append(all, condition{column, operator, value})
		}
	}
	add(f.User != "", "_uid", "=", f.User)
	add(f.Mid != 0, "_mid", "=", f.Mid)
	add(f.MaxMid != 0, "_mid", "<=", f.MaxMid)
	add(!f.Before.IsZero(), "_dt", "<", f.Before)
	if c := f.Conversation; c != nil {
		all = append(all, condition{"_type", "=", c.Type}, condition{"_target", "=", c.Target}, condition{"_line", "=", c.Line})
	}
	return all
}
