package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Row is one stored row of a timeline.
type Row struct {
	// Shown is the conversation as its user sees it: Target is the peer in a private chat.
	Shown schema.Conversation
	Mid   int64
	// Conv is where the body is kept.
	Conv                  uint64
	Version               uint64
	DeletedAt             int64
	Placeholder, Directed bool
}

// rowScanner names what to select, and reads it with any further columns. Each column costs time,
// so it leaves out what the timeline already says, and what matters only in a super group.
func (t *timeline) rowScanner(further ...any) (names string, scan func(clickhouse.Rows, *Row) error) {
	var row Row
	names, targets := "mid, conv, version, deleted_at, placeholder", []any{&row.Mid, &row.Conv, &row.Version, &row.DeletedAt, &row.Placeholder}
	if t.super() {
		names += ", directed"
		targets = append(targets, &row.Directed)
	}
	shown, single := t.single()
	row.Shown = shown
	if !single {
		names += ", conv_type, conv_target, conv_line"
		targets = append(targets, &row.Shown.Type, &row.Shown.Target, &row.Shown.Line)
	}
	targets = append(targets, further...)
	return names, func(from clickhouse.Rows, into *Row) error {
		err := from.Scan(targets...)
		*into = row
		return err
	}
}

func byMid(a, b Row) int { return cmp.Compare(a.Mid, b.Mid) }

// Scope selects conversations as a user names them. What is unset selects all.
type Scope struct {
	Type, Line *int32
	Target     string
}

func (s Scope) single() (schema.Conversation, bool) {
	if s.Type == nil || s.Line == nil || s.Target == "" {
		return schema.Conversation{}, false
	}
	return schema.Conversation{Type: *s.Type, Line: *s.Line, Target: s.Target}, true
}

// timeline selects rows by key columns alone, so it always selects all the rows of a mid.
type timeline struct {
	Scope
	// owner is empty for super groups and chatrooms.
	owner    string
	chatroom bool
	// groups are the super groups to read when the scope names none.
	groups []string
	// firstReadable holds the lowest mid that the reader may see in each super group met so far.
	firstReadable map[string]int64
	// narrowed is a further condition on key columns.
	narrowed string
}

func (t *timeline) super() bool { return t.owner == "" && !t.chatroom }

// from gives the FROM clause and the conditions for a range of mids.
func (t *timeline) from(mids schema.MidRange) string {
	if room, _ := t.single(); t.chatroom {
		// A chatroom has no timeline, so each of its bodies stands in for a delivery.
		return fmt.Sprintf(` FROM (SELECT conv_type, conv_target, conv_line, mid, conv, toUInt64(0) AS version,
			toInt64(0) AS deleted_at, false AS placeholder, false AS directed FROM bodies WHERE conv = %d) WHERE `,
			room.Hash()) + t.conditions(mids)
	}
	return " FROM timelines PREWHERE user_id = " + clickhouse.Text(t.owner) + " AND " + t.conditions(mids)
}

func (t *timeline) conditions(mids schema.MidRange) string {
	conditions := []string{midsIn(mids)}
	if t.Type != nil {
		conditions = append(conditions, "conv_type = "+clickhouse.Number(int64(*t.Type)))
	}
	if t.Line != nil {
		conditions = append(conditions, "conv_line = "+clickhouse.Number(int64(*t.Line)))
	}
	if t.Target != "" {
		conditions = append(conditions, "conv_target = "+clickhouse.Text(t.Target))
	}
	if t.groups != nil {
		conditions = append(conditions, "conv_target IN "+clickhouse.List(t.groups, clickhouse.Text))
	}
	if met := slices.Sorted(maps.Keys(t.firstReadable)); t.groups != nil && len(met) > 0 {
		conditions = append(conditions, fmt.Sprintf("mid >= transform(conv_target, array%s, CAST(array%s, 'Array(Int64)'), toInt64(0))",
			clickhouse.List(met, clickhouse.Text), clickhouse.List(met, func(group string) string { return clickhouse.Number(t.firstReadable[group]) })))
	}
	if t.narrowed != "" {
		conditions = append(conditions, t.narrowed)
	}
	return strings.Join(conditions, " AND ")
}

// leading gives the clauses that keep the first rows of a scan. In one
// conversation it names the whole key, without which ClickHouse reads all its rows and sorts them.
func (t *timeline) leading(c schema.MidScan, rows int) string {
	columns := []string{"mid"}
	switch _, single := t.single(); {
	case t.chatroom:
		columns = []string{"conv", "mid"}
	case single:
		columns = []string{"user_id", "conv_type", "conv_target", "conv_line", "mid"}
	}
	return " ORDER BY " + strings.Join(columns, c.Order()+", ") + c.Order() + " LIMIT " + clickhouse.Number(int64(rows))
}

// window holds every row of a timeline that can matter within Mids.
type window struct {
	Mids schema.MidRange
	// Rows ascend by mid.
	Rows []Row
	// The rows hold as of Stamp. Some may not have been read since FirstStamp.
	Stamp, FirstStamp int64
}

func (w window) within(mids schema.MidRange) window {
	position := func(mid int64) int {
		i, _ := slices.BinarySearchFunc(w.Rows, mid, func(row Row, mid int64) int { return cmp.Compare(row.Mid, mid) })
		return i
	}
	w.Mids = w.Mids.Overlap(mids)
	w.Rows = w.Rows[position(w.Mids.From):position(max(w.Mids.From, w.Mids.To))]
	return w
}

// readRows returns, in ascending order, the rows in a range that the last clauses keep.
func (r *Reading) readRows(t *timeline, mids schema.MidRange, clauses string) ([]Row, error) {
	names, scan := t.rowScanner()
	shared, err := shareRead(r, "SELECT "+names+t.from(mids)+clauses, scan)
	rows := slices.Clone(shared)
	slices.SortFunc(rows, byMid)
	return rows, err
}

// byMidIndex rules out the parts that hold only other times, each of which would cost a granule.
const byMidIndex = " SETTINGS use_skip_indexes = 1, use_skip_indexes_on_data_read = 0, use_skip_indexes_for_top_k = 0"

// readWindow reads about size rows from the start of a scan. A bounded
// scan is a few weeks, which the index of mids can find.
func (r *Reading) readWindow(t *timeline, c schema.MidScan, size int, bounded bool) (window, error) {
	clauses := t.leading(c, size)
	if bounded {
		clauses += byMidIndex
	}
	rows, err := r.readRows(t, c.MidRange, clauses)
	read := window{Mids: c.MidRange, Rows: rows, Stamp: r.view.Stamp, FirstStamp: r.view.Stamp}
	if err != nil || len(rows) < size {
		return read, err
	}
	last := rows[size-1]
	if c.Descending {
		last = rows[0]
	}
	// The limit may have cut through the last mid's rows, so that mid is left to the next read.
	read = read.within(c.Before(last.Mid))
	if len(read.Rows) == 0 {
		return r.readWindow(t, c, 2*size, bounded)
	}
	return read, nil
}
