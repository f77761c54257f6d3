package auditor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"wfarchive/internal/clickhouse"
)

// MaxContext is the most messages that WalkAround gives on each side of a hit.
const MaxContext = 50

// Compare orders keys as bodies does.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Conv, other.Conv), cmp.Compare(k.Mid, other.Mid))
}

// WalkAround is Walk with up to count messages on each side of each hit, marked as Context, and none twice.
// They are of the hit's conversation and line, and within the selection's time.
func (s *Selection) WalkAround(ctx context.Context, after *Key, count int, visit func(Key, *Message) error) error {
	if count == 0 {
		return s.Walk(ctx, after, visit)
	}
	w := &contextWalk{
		hits: s, count: count, done: after, visit: visit, unfiled: map[int64]bool{},
		others: &Selection{reader: s.reader, style: s.style, mids: s.mids, counting: s.counting},
	}
	// What comes next depends on the hits before, so a walk that goes on reads those again.
	err := s.eachBatch(ctx, nil, func(batch []Key, selected map[int64]*Message) error {
		var hits []hit
		err := s.visitBatch(ctx, batch, selected, func(key Key, m *Message) error {
			hits = append(hits, hit{key, m})
			return nil
		})
		if err != nil || len(hits) == 0 {
			return err
		}
		return w.advance(ctx, hits, hits[len(hits)-1].Key)
	})
	if err == nil && len(w.anchors) > 0 {
		err = w.advance(ctx, nil, Key{w.anchors[0].Conv, math.MaxInt64})
	}
	return err
}

type hit struct {
	Key
	message *Message
}

type contextWalk struct {
	hits, others *Selection
	count        int
	visit        func(Key, *Message) error
	// done is the last key that was visited.
	done *Key
	// anchors are the hits whose context may still be to come.
	anchors []Key
	// unfiled are the hits that were met outside their conversations, where they must not come again.
	unfiled map[int64]bool
}

// advance visits some hits, and the context up to a key. What lies past that may yet turn out to be a hit.
func (w *contextWalk) advance(ctx context.Context, hits []hit, through Key) error {
	for _, h := range hits {
		if h.Conv == 0 {
			w.unfiled[h.Mid] = true
		} else if !h.message.toSelf() {
			w.anchors = append(w.anchors, h.Key)
		}
	}
	near, err := w.neighbours(ctx, through)
	if err != nil {
		return err
	}
	w.anchors = slices.Clone(w.anchors[max(len(w.anchors)-1, 0):])
	visitHits := func(upTo Key) error {
		for ; len(hits) > 0 && hits[0].Compare(upTo) <= 0; hits = hits[1:] {
			if err := w.give(hits[0].Key, hits[0].message); err != nil {
				return err
			}
		}
		return nil
	}
	err = w.others.load(ctx, near, func(batch []Key, loaded map[int64]*Message) error {
		w.hits.addNotes(w.others.Notes...)
		for _, key := range batch {
			if m := loaded[key.Mid]; m != nil && !w.unfiled[key.Mid] {
				m.Context = true
				if err := visitHits(key); err != nil {
					return err
				}
				if err := w.give(key, m); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return visitHits(through)
}

func (w *contextWalk) isDone(key Key) bool { return w.done != nil && key.Compare(*w.done) <= 0 }

func (w *contextWalk) give(key Key, m *Message) error {
	if w.isDone(key) {
		return nil
	}
	w.done = &key
	return w.visit(key, m)
}

// neighbours lists the keys near the anchors, up to a key. It reads only keys, and those of a conversation about once in a walk.
func (w *contextWalk) neighbours(ctx context.Context, through Key) (near []Key, err error) {
	if len(w.anchors) == 0 || w.isDone(through) {
		return nil, nil
	}
	var convs []uint64
	var mids []int64
	for _, key := range w.anchors {
		convs, mids = append(convs, key.Conv), append(mids, key.Mid)
	}
	span := fmt.Sprintf("(conv < %d OR conv = %[1]d AND mid <= %d)", through.Conv, through.Mid)
	if first := w.anchors[0]; w.isDone(first) {
		span += fmt.Sprintf(" AND (conv > %d OR mid >= %d)", first.Conv, first.Mid)
	}
	query := fmt.Sprintf(`SELECT conv, mid FROM (
			SELECT conv, mid, (conv, mid) IN anchors AS anchor,
				max(anchor) OVER (PARTITION BY conv ORDER BY mid ROWS BETWEEN %d PRECEDING AND %[1]d FOLLOWING) AS near
			FROM (SELECT DISTINCT conv, mid FROM bodies WHERE conv IN %s AND %s AND %s AND deleted_at = 0))
		WHERE near AND NOT anchor ORDER BY conv, mid`,
		w.count, clickhouse.List(slices.Compact(slices.Clone(convs)), clickhouse.Number), span, within(w.hits.mids))
	scan := func(row clickhouse.Rows, key *Key) error { return row.Scan(&key.Conv, &key.Mid) }
	err = w.hits.reader.each(ctx, query, nil, clickhouse.Into(&near, scan), clickhouse.Pairs("anchors", convs, mids))
	return slices.DeleteFunc(near, w.isDone), err
}

// Size is how many messages a walk gives, and how many of those are context.
type Size struct {
	Messages int64 `json:"messages"`
	Context  int64 `json:"context,omitempty"`
}

// Add counts a message.
func (s *Size) Add(m *Message) {
	s.Messages++
	if m.Context {
		s.Context++
	}
}

// Size counts what WalkAround would give, and tells progress the count so far.
func (s *Selection) Size(ctx context.Context, count int, progress func(messages int64)) (size Size, err error) {
	bare := *s
	bare.counting = true
	err = bare.WalkAround(ctx, nil, count, func(_ Key, m *Message) error {
		size.Add(m)
		progress(size.Messages)
		return nil
	})
	return size, err
}
