package auditor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/people"
	"wfarchive/internal/wording"
	"wfarchive/schema"
)

const (
	// maxKeys bounds the candidates of one query. They take 16 bytes each.
	maxKeys = 100_000
	// rareKeys is the count of candidates from which on a phrase is common.
	rareKeys = 1000
	// pageBytes is the most that the messages of a page weigh, unless it has only one.
	pageBytes = 4 << 20
)

var errEnough = errors.New("the page is full")

// Search asks for one page.
type Search struct {
	Query
	// Cursor is the Next of the page before.
	Cursor      Mid  `json:"cursor,omitempty"`
	Limit       int  `json:"limit,omitempty"`
	OldestFirst bool `json:"oldestFirst,omitempty"`
}

// Page is empty only at the end.
type Page struct {
	Messages []*Message `json:"messages"`
	// Next is left out on the last page.
	Next  Mid      `json:"next,omitempty"`
	Notes []string `json:"notes"`
	// About is whom and what the query's names stood for.
	About []people.Party `json:"about,omitempty"`
}

func pageSize(limit int) (int, error) {
	if limit < 0 || limit > MaxLimit {
		return 0, fault.Refusef("limit must be from 1 to %d", MaxLimit)
	}
	return cmp.Or(limit, DefaultLimit), nil
}

// Search returns a page of messages in order of time, newest first by default.
func (r *Reader) Search(ctx context.Context, search Search) (Page, error) {
	limit, err := pageSize(search.Limit)
	if err != nil {
		return Page{}, err
	}
	s, err := r.Select(ctx, search.Query)
	if err != nil {
		return Page{}, err
	}
	messages, more, err := s.beyond(ctx, int64(search.Cursor), search.OldestFirst, limit)
	page := Page{Messages: messages, Notes: s.Notes, About: s.About}
	if more {
		page.Next = messages[len(messages)-1].MidStr
	}
	return page, err
}

// beyond returns a page of up to count messages on one side of a mid, nearest first, and
// whether another follows. Mid 0 is either end.
func (s *Selection) beyond(ctx context.Context, mid int64, forward bool, count int) (found []*Message, more bool, err error) {
	found = []*Message{}
	left, bytes := schema.MidScan{MidRange: s.mids, Descending: !forward}, 0
	if mid != 0 {
		left = left.Past(mid)
	}
	// Versions repeat a key, and a long run of candidates may turn out to be removed.
	for size := count + 1 + count/4; !left.Empty(); size = min(8*size, maxKeys) {
		scanRange, err := s.firstRange(ctx, left, size)
		if err != nil {
			return nil, false, err
		}
		keys, err := s.nearest(ctx, scanRange, size)
		if err != nil {
			return nil, false, err
		}
		err = s.load(ctx, keys, func(batch []Key, selected map[int64]*Message) error {
			for _, key := range batch {
				if m := selected[key.Mid]; m != nil && (len(found) == 0 || key.Mid != mid) {
					bytes += m.bytes
					full := len(found) >= count || len(found) > 0 && bytes > pageBytes
					// No page ends at mid 0, which as a cursor means none.
					if full && found[len(found)-1].Mid != 0 {
						return errEnough
					}
					found = append(found, m)
				}
				mid = key.Mid
			}
			return nil
		})
		switch {
		case errors.Is(err, errEnough):
			return found, true, nil
		case err != nil:
			return nil, false, err
		case len(keys) == size:
			left = left.Past(mid)
		default:
			left = left.After(scanRange.MidRange)
		}
	}
	return found, false, nil
}

// firstRange returns the start of a scan, where it is likely to hold size
// candidates. What a person sent takes a scan to find, which their timeline keeps short.
func (s *Selection) firstRange(ctx context.Context, c schema.MidScan, size int) (schema.MidScan, error) {
	if s.timeline == "" || s.terms.indexed() || s.flagged || s.conversation.Target != "" {
		return c, nil
	}
	query := fmt.Sprintf("SELECT mid FROM timelines WHERE %s AND %s ORDER BY mid%s LIMIT 1 OFFSET %d", s.timeline, within(c.MidRange), c.Order(), size)
	err := s.reader.each(ctx, query, nil, func(row clickhouse.Rows) error {
		var last int64
		err := row.Scan(&last)
		c.MidRange = c.Through(last)
		return err
	})
	return c, err
}

// nearest lists the first candidates of a scan, in order.
func (s *Selection) nearest(ctx context.Context, c schema.MidScan, size int) ([]Key, error) {
	if s.terms.indexed() && s.timeline == "" {
		// ClickHouse's plan for the first rows in order suits a common phrase, and slows a rare one by half.
		keys, err := s.keys(ctx, c.MidRange, fmt.Sprint(" LIMIT ", rareKeys))
		if len(keys) < rareKeys {
			slices.SortFunc(keys, func(a, b Key) int { return c.Compare(a.Mid, b.Mid) })
			return keys[:min(size, len(keys))], err
		}
	}
	return s.keys(ctx, c.MidRange, fmt.Sprint(" ORDER BY mid", c.Order(), " LIMIT ", size))
}

// Around asks for the neighbours of a message, named as a Message names itself.
type Around struct {
	ConvType   int32  `json:"convType"`
	ConvTarget string `json:"convTarget"`
	Mid        Mid    `json:"mid"`
	// At stands for a mid where there is none: the place just before the first message since then.
	At time.Time `json:"at,omitzero"`
	// Side, "before" or "after", leaves out the other side and the message itself, which a reader who scrolls has already.
	Side string `json:"side,omitempty"`
	// Count is how many to give on each side, 10 by default.
	Count    int              `json:"count,omitempty"`
	Language wording.Language `json:"language,omitempty"`
	// Terms selects nothing here. Its words are highlighted.
	Terms string `json:"query,omitempty"`
}

// Surroundings is a part of one conversation, oldest first.
type Surroundings struct {
	Messages   []*Message `json:"messages"`
	MoreBefore bool       `json:"moreBefore"`
	MoreAfter  bool       `json:"moreAfter"`
}

// Around returns a message with those before and after it in its conversation.
func (r *Reader) Around(ctx context.Context, around Around) (Surroundings, error) {
	count, mid := cmp.Or(around.Count, 10), int64(around.Mid)
	if mid == 0 && !around.At.IsZero() {
		mid = max(schema.FirstMid(around.At), 2)
	}
	switch {
	case around.ConvTarget == "" || mid < 2:
		return Surroundings{}, fault.Refusef("give a message's convType and convTarget, and its mid or a time")
	case !slices.Contains([]string{"", "before", "after"}, around.Side):
		return Surroundings{}, fault.Refusef("side must be before or after; leave it out for both")
	case count < 1 || count > MaxLimit/2:
		return Surroundings{}, fault.Refusef("the count of messages on each side must be from 1 to %d", MaxLimit/2)
	}
	s, err := r.selectIn(ctx, Query{Language: around.Language, Terms: around.Terms}, schema.Conversation{Type: around.ConvType, Target: around.ConvTarget})
	if err != nil {
		return Surroundings{}, err
	}
	s.terms = terms{}
	if around.Side == "after" {
		after, more, err := s.beyond(ctx, mid, true, count)
		return Surroundings{Messages: after, MoreAfter: more}, err
	}
	before, moreBefore, err := s.beyond(ctx, mid, false, count)
	slices.Reverse(before)
	if err != nil || around.Side == "before" {
		return Surroundings{Messages: before, MoreBefore: moreBefore}, err
	}
	after, moreAfter, err := s.beyond(ctx, mid-1, true, count+1)
	if err != nil {
		return Surroundings{}, err
	}
	wanted := count
	if len(after) > 0 && after[0].Mid == mid {
		wanted++
	}
	result := Surroundings{Messages: before, MoreBefore: moreBefore, MoreAfter: moreAfter || len(after) > wanted}
	result.Messages = append(result.Messages, after[:min(wanted, len(after))]...)
	return result, nil
}

// Walk visits every message, conversation by conversation and oldest first in
// each. That is the table's own order, so the cost grows only with the result.
// It starts after a key that it gave before, or at the beginning for nil.
func (s *Selection) Walk(ctx context.Context, after *Key, visit func(Key, *Message) error) error {
	return s.eachBatch(ctx, after, func(batch []Key, selected map[int64]*Message) error { return s.visitBatch(ctx, batch, selected, visit) })
}

func (s *Selection) eachBatch(ctx context.Context, after *Key, visit func(batch []Key, selected map[int64]*Message) error) error {
	for {
		rest := fmt.Sprintf(" ORDER BY conv, mid LIMIT %d", maxKeys)
		if after != nil {
			rest = fmt.Sprintf(" AND (conv > %d OR conv = %[1]d AND mid > %d)", after.Conv, after.Mid) + rest
		}
		keys, err := s.keys(ctx, s.mids, rest)
		if err != nil {
			return err
		}
		err = s.load(ctx, keys, visit)
		if err != nil || len(keys) < maxKeys {
			return err
		}
		after = &keys[len(keys)-1]
	}
}

func (s *Selection) visitBatch(ctx context.Context, batch []Key, loaded map[int64]*Message, visit func(Key, *Message) error) (err error) {
	// An unfiled version gives way to a selected one at home, whose turn comes later.
	var unfiled []int64
	for _, key := range batch {
		if m := loaded[key.Mid]; key.Conv == 0 && m != nil && m.ConvTarget != "" {
			unfiled = append(unfiled, key.Mid)
		}
	}
	var atHome []Key
	if len(unfiled) > 0 {
		if atHome, err = s.keys(ctx, s.mids, " AND conv != 0 AND mid IN "+clickhouse.List(unfiled, clickhouse.Number)); err != nil {
			return err
		}
	}
	for _, key := range batch {
		m := loaded[key.Mid]
		if m == nil || key.Conv == 0 && slices.ContainsFunc(atHome, func(home Key) bool { return home.Mid == key.Mid }) {
			continue
		}
		if err := cmp.Or(visit(key, m), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
