package receipt

import (
	"math"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Table says what is sealed of a table's rows. The lists are part of the stored
// format: to change one for a table that a release has sealed is to seal it anew.
type Table struct {
	Name string
	// Thing is what people call one of its places.
	Thing string
	// Place is the column that orders leaves and names a difference. A small table needs none.
	Place string
	Unit  Unit
	// Rows that agree in Place and Key replace each other, by Version if there is one.
	Version    string
	Key, Value []string
	// ReadAs has the SQL for a column that reads as another type than it is written in.
	ReadAs map[string]string
}

// Unit is what a table's places count.
type Unit int

// The units.
const (
	NoPlace Unit = iota
	Mids
	Millis
	// Micros is for a DateTime64.
	Micros
)

// Tables lists what is sealed. The others hold queues, positions and what follows from these.
//
// A body names its mid again in both lists, so that equal texts have unrelated leaves. A timeline
// row does not: a person's rows of one day then share their tags, which compress.
var Tables = []*Table{
	{Name: "ledger", Thing: "decision", Key: []string{"id"}, Value: []string{"id", "decision"}},
	{Name: "audit_log", Thing: "audit entry", Place: "at", Unit: Micros, Key: []string{"id"}, Value: []string{"id", "actor", "origin", "action", "detail"}},
	{Name: "purges", Thing: "purge", Key: []string{"first_version", "last_version"}},
	{Name: "clears", Thing: "clear", Place: "deleted_at", Unit: Millis, Version: "version", Key: []string{"user_id", "conv"}, Value: []string{"newest_mid", "partial"}},
	{Name: "removal_notes", Thing: "removal note of message", Place: "mid", Unit: Mids, Key: []string{"conv_name", "erased_at"}},
	{Name: "spared_notes", Thing: "hold note of message", Place: "mid", Unit: Mids, Key: []string{"spared_at"}},
	{
		Name: "directory", Thing: "directory entry", Place: "changed_at", Unit: Millis, Version: "version",
		Key:    []string{"changed_at", "kind", "id", "member", "deleted_at", "ended", "name", "login", "owner", "type", "joined_at", "super_group", "history_message"},
		ReadAs: map[string]string{"kind": "toInt8(kind)"},
	},
	{
		Name: "bodies", Thing: "message", Place: "mid", Unit: Mids, Version: "version",
		Key:   []string{"mid", "conv", isZero + "deleted_at", "data", "edited_at"},
		Value: []string{"mid", "deleted_at", "conv_type", "conv_target", "conv_line", "sender", "recipient", "content_type", "expire_seconds", "searchable_key", "folded_key"},
	},
	{
		Name: "timelines", Thing: "recipients of message", Place: "mid", Unit: Mids, Version: "version",
		Key: []string{"user_id", "conv_type", "conv_target", "conv_line", "placeholder"}, Value: []string{"deleted_at", "conv", "directed"},
	},
	{
		Name: "message_files", Thing: "file record of message", Place: "mid", Unit: Mids, Version: "version",
		Key: []string{"mid", "url_key"}, Value: []string{"mid", "state", "sha256", "bytes"},
	},
}

// isZero before a column's name takes only whether the column is 0.
const isZero = "0 = "

// Sealed returns nil for a table that is not.
func Sealed(name string) *Table {
	if i := slices.IndexFunc(Tables, func(t *Table) bool { return t.Name == name }); i >= 0 {
		return Tables[i]
	}
	return nil
}

// Span is the places from First to Last, both included.
type Span struct {
	First int64 `json:"first,string"`
	Last  int64 `json:"last,string"`
}

// Everywhere is all places.
var Everywhere = Span{math.MinInt64, math.MaxInt64}

// Has reports whether a place is in the span.
func (s Span) Has(place int64) bool { return s.First <= place && place <= s.Last }

// Overlaps reports whether the spans share a place.
func (s Span) Overlaps(other Span) bool { return s.First <= other.Last && other.First <= s.Last }

// Join returns the least span that has both.
func (s Span) Join(other Span) Span { return Span{min(s.First, other.First), max(s.Last, other.Last)} }

// PlaceSQL gives a row's place as a number.
func (t *Table) PlaceSQL() string {
	switch t.Unit {
	case NoPlace:
		return "toInt64(0)"
	case Micros:
		return "toUnixTimestamp64Micro(" + t.Place + ")"
	default:
		return t.Place
	}
}

// Within is the condition that a row is in a span.
func (t *Table) Within(s Span) string {
	return t.PlaceSQL() + " BETWEEN " + clickhouse.Number(s.First) + " AND " + clickhouse.Number(s.Last)
}

// Between returns the places from one time up to another. A zero time leaves that end open.
func (t *Table) Between(from, to time.Time) Span {
	place := map[Unit]func(time.Time) int64{Mids: schema.FirstMid, Millis: time.Time.UnixMilli, Micros: time.Time.UnixMicro}[t.Unit]
	span := Everywhere
	if place != nil && !from.IsZero() {
		span.First = place(from)
	}
	if place != nil && !to.IsZero() {
		span.Last = place(to) - 1
	}
	return span
}

// Time returns when a place was, or zero if the table has none.
func (t *Table) Time(place int64) time.Time {
	switch t.Unit {
	case Mids:
		return schema.MidTime(place)
	case Millis:
		return time.UnixMilli(place)
	case Micros:
		return time.UnixMicro(place)
	default:
		return time.Time{}
	}
}
