package history

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
)

// Listed is one conversation in a user's list.
type Listed struct {
	// Position is the newest mid archived in the conversation, seen or not, which orders the list.
	Position int64
	// Last is the newest message that the user may see.
	Last Message
}

type activity struct {
	shown  schema.Conversation
	newest int64
}

// Conversations lists the conversations in which the user can see a message,
// most recently active first, from below a position.
func (r *Reading) Conversations(scope Scope, below int64, limit int) (listed []Listed, more bool, err error) {
	r.Basis.Traceable = false
	bytes := 0
	for size := limit + slack; ; size = grow(size, windowGrowth, maxWindow) {
		active, err := r.activity(scope, below, size)
		if err != nil {
			return nil, false, err
		}
		last, settled, err := r.lastMessages(scope, active)
		if err != nil {
			return nil, false, err
		}
		for _, a := range active[:settled] {
			below = a.newest
			message, visible := last[a.shown]
			if !visible {
				continue
			}
			bytes += message.Body.Footprint()
			if overfull(len(listed)+1, bytes, limit) {
				return listed, true, nil
			}
			listed = append(listed, Listed{a.newest, message})
		}
		if settled == len(active) && len(active) < size {
			return listed, false, nil
		}
	}
}

func (r *Reading) activity(scope Scope, below int64, size int) ([]activity, error) {
	timelines, err := r.timelines(scope)
	if err != nil {
		return nil, err
	}
	const key = "conv_type, conv_target, conv_line"
	var parts []string
	for _, t := range timelines {
		mids := schema.AllMids
		if t.super() && t.Target != "" {
			// A position holds a time, which is not for those outside the group.
			if mids.From, err = r.readableFrom(t.Target); err != nil {
				return nil, err
			}
		}
		parts = append(parts, "SELECT "+key+", mid"+t.from(mids))
	}
	query := fmt.Sprintf("SELECT %[1]s, max(mid) AS newest FROM (%s) GROUP BY %[1]s HAVING newest < %[3]d ORDER BY newest DESC LIMIT %d",
		key, strings.Join(parts, " UNION ALL "), below, size)
	return shareRead(r, query, func(row clickhouse.Rows, a *activity) error {
		return row.Scan(&a.shown.Type, &a.shown.Target, &a.shown.Line, &a.newest)
	})
}

// lastMessages finds the newest visible message of each conversation. It is
// nearly always the newest of all, so those are tried first, together. If they
// are large, it settles only the first conversations, and says how many.
func (r *Reading) lastMessages(scope Scope, active []activity) (last map[schema.Conversation]Message, settled int, err error) {
	last, settled = map[schema.Conversation]Message{}, len(active)
	open := map[schema.Conversation]bool{}
	for _, a := range active {
		open[a.shown] = true
	}
	q := Query{Scope: scope, Mids: schema.MidRange{To: math.MaxInt64}, Descending: true, Limit: len(active)}
	newest := " AND mid IN " + clickhouse.List(active, func(a activity) string { return clickhouse.Number(a.newest) })
	for ; len(open) > 0; newest = "" {
		q.narrowed = "(conv_type, conv_target, conv_line) IN " + clickhouse.List(slices.Collect(maps.Keys(open)), func(c schema.Conversation) string {
			return fmt.Sprintf("(%d,%s,%d)", c.Type, clickhouse.Text(c.Target), c.Line)
		}) + newest
		page, err := r.Page(q)
		if err != nil {
			return nil, 0, err
		}
		for _, message := range page.Messages {
			if open[message.Shown] {
				last[message.Shown] = message
				delete(open, message.Shown)
			}
		}
		settled = fitting(active[:settled], last)
		for _, a := range active[settled:] {
			delete(last, a.shown)
			delete(open, a.shown)
		}
		if newest == "" && !page.More {
			break
		}
	}
	return last, settled, nil
}

// fitting counts the conversations up to the first whose last message fills a page.
func fitting(active []activity, last map[schema.Conversation]Message) int {
	bytes := 0
	for i, a := range active {
		if message, found := last[a.shown]; found {
			bytes += message.Body.Footprint()
		}
		// A position is a mid, so conversations that share one cannot be parted.
		if bytes > pageBytes && (i+1 == len(active) || active[i+1].newest != a.newest) {
			return i + 1
		}
	}
	return len(active)
}
