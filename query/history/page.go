package history

import (
	"maps"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// pageBytes is the most that the bodies of a page weigh, unless it has only one.
const pageBytes = 4 << 20

// overfull reports whether the last of count messages, which weigh bytes together, is for the next page.
func overfull(count, bytes, limit int) bool { return count > limit || count > 1 && bytes > pageBytes }

// gathered is the messages found so far, up to the first that does not fit on the page.
type gathered struct {
	messages     []Message
	bytes, limit int
}

func (g *gathered) overfull() bool { return overfull(len(g.messages), g.bytes, g.limit) }

func (g *gathered) add(message Message) {
	// One mid may be listed in two conversations.
	if last := len(g.messages) - 1; last >= 0 && g.messages[last].Body.Mid == message.Body.Mid {
		return
	}
	g.messages = append(g.messages, message)
	g.bytes += message.Body.Footprint()
}

// Query asks for one page of messages.
type Query struct {
	Scope
	Filter
	Mids schema.MidRange
	// Descending reads from the newest message back.
	Descending bool
	Limit      int

	// narrowed is a further condition on the key columns of timelines.
	narrowed string
}

func (q Query) scan() schema.MidScan {
	return schema.MidScan{MidRange: q.Mids, Descending: q.Descending}
}

// Message is the version of a message that its reader may see.
type Message struct {
	Shown schema.Conversation
	// Body is shared with the cache, and must not be changed.
	Body *schema.Body
}

// Page holds messages in the order asked for.
type Page struct {
	Messages []Message
	// More is true exactly if another message follows the page.
	More bool
}

// Page reads until the page is full, in messages or in bytes, or the history ends.
func (r *Reading) Page(q Query) (Page, error) {
	timelines, err := r.timelines(q.Scope)
	if err != nil {
		return Page{}, err
	}
	q.Mids = q.Mids.Overlap(r.view.Rules.OpenTo(r.user))
	whole, wanted := q.scan(), q.Limit+1
	cursors, shared := make([]*timelineCursor, len(timelines)), new(guess)
	for i, t := range timelines {
		t.narrowed = q.narrowed
		cursors[i] = newCursor(t, whole, wanted, r.began, shared)
	}
	shown, single := q.single()
	// Changes are announced by conversation, and a sieve passes over bodies unseen.
	r.Basis.Traceable = r.Basis.Traceable && single && q.Filter == Filter{}

	found := &gathered{limit: q.Limit}
	for batchSize := wanted + slack/4; !found.overfull(); batchSize = grow(batchSize, 2, readAhead) {
		batch, err := r.nextBatch(cursors, q.Filter, batchSize)
		if err != nil {
			return Page{}, err
		}
		if len(batch) == 0 {
			r.Basis.cover(timelineKey{r.user, shown}.conv(), q.Mids)
			return Page{Messages: found.messages}, nil
		}
		for len(batch) > 0 && !found.overfull() {
			if batch, err = r.judge(batch, cursors, q.Filter, found); err != nil {
				return Page{}, err
			}
		}
	}
	last := len(found.messages) - 1
	r.Basis.cover(timelineKey{r.user, shown}.conv(), whole.Through(found.messages[last].Body.Mid))
	return Page{Messages: slices.Delete(found.messages, last, last+1), More: true}, nil
}

// nextBatch returns up to about size candidates that their rows do not rule out, and none only at the end.
func (r *Reading) nextBatch(cursors []*timelineCursor, filter Filter, size int) ([]candidate, error) {
	var batch []candidate
	for len(batch) < size {
		taken := take(cursors)
		if len(taken) == 0 {
			if len(batch) > 0 || !slices.ContainsFunc(cursors, (*timelineCursor).starved) {
				break
			}
			if err := r.fill(cursors, filter); err != nil {
				return nil, err
			}
		}
		for _, c := range taken {
			granted := r.grant(r.user, c.own) != rules.GrantsNothing || r.grant("", c.super) != rules.GrantsNothing
			if granted && !r.removed(c, "") {
				batch = append(batch, c)
			}
		}
	}
	return batch, nil
}

// judge adds to found the messages of a batch that are visible and pass the filter.
// It returns the candidates that it did not reach, as their bodies were too large to read at once.
func (r *Reading) judge(batch []candidate, cursors []*timelineCursor, filter Filter, found *gathered) (rest []candidate, err error) {
	var keys []bodyKey
	for _, c := range batch {
		keys = c.appendKeys(keys)
	}
	bodies, err := r.bodiesFor(keys, cursors)
	if err != nil {
		return nil, err
	}
	for i, c := range batch {
		if found.overfull() {
			break
		}
		var stored []*schema.Body
		for _, key := range c.appendKeys(keys[:0]) {
			v, read := bodies[key]
			if !read {
				return batch[i:], nil
			}
			stored = append(stored, v.stored...)
			r.Basis.cover(key.conv, schema.OnlyMid(c.mid))
		}
		r.Basis.cover(archive.Unfiled, schema.OnlyMid(c.mid))
		if body := r.visible(c, stored); body != nil && filter.Matches(body) {
			found.add(Message{c.shown, body})
		}
	}
	return nil, nil
}

// bodiesFor reads what the cursors have not read early. Of large bodies it reads only the first.
func (r *Reading) bodiesFor(keys []bodyKey, cursors []*timelineCursor) (map[bodyKey]versions, error) {
	found := make(map[bodyKey]versions, len(keys))
	for _, s := range cursors {
		if s.early == nil {
			continue
		}
		early := s.early()
		keys = slices.DeleteFunc(keys, func(key bodyKey) bool {
			v, read := early[key]
			if read {
				found[key] = v
			}
			return read
		})
	}
	rest, err := r.bodies(keys, func() []bodyKey { return upcoming(cursors) })
	if err != nil {
		return nil, err
	}
	maps.Copy(found, rest)
	keys = slices.DeleteFunc(keys, func(key bodyKey) bool { _, read := found[key]; return read })
	if len(keys) == 0 {
		return found, nil
	}
	large, err := r.readLarge(keys, upcoming(cursors))
	maps.Copy(found, large)
	return found, err
}

// upcoming returns the bodies of the pages that a reader scrolls to next.
func upcoming(cursors []*timelineCursor) []bodyKey {
	var keys []bodyKey
	for _, s := range cursors {
		for _, row := range s.rows[:min(len(s.rows), readAhead)] {
			keys = append(keys, bodyKey{row.Conv, row.Mid})
		}
	}
	return keys
}

// Around returns the page that has a mid in its middle, and whether a message precedes the page.
// Where one side runs short, the other fills the page.
func (r *Reading) Around(q Query, mid int64) (page Page, preceded bool, err error) {
	whole, back := q.scan(), q
	back.Mids, back.Descending = q.Mids.Overlap(whole.Before(mid)), !q.Descending
	q.Mids = q.Mids.Overlap(whole.After(whole.Before(mid)).MidRange)
	earlier, err := r.Page(back)
	if err != nil {
		return Page{}, false, err
	}
	later, err := r.Page(q)
	if err != nil {
		return Page{}, false, err
	}
	leading := min(len(earlier.Messages), max(q.Limit/2, q.Limit-len(later.Messages)))
	trailing := min(len(later.Messages), q.Limit-leading)
	slices.Reverse(earlier.Messages[:leading])
	page = Page{slices.Concat(earlier.Messages[:leading], later.Messages[:trailing]), later.More || trailing < len(later.Messages)}
	return page, earlier.More || leading < len(earlier.Messages), nil
}
