package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema/wildfire"
)

// entry is one message: how it was sent, and what has become of it.
type entry struct {
	Message
	mid   int64
	table store.Table
	super bool

	payload   *wildfire.MessageContent
	hasBody   bool
	withdrawn bool
	purged    bool
}

// delivery is a user row that no deliberate delete has removed.
type delivery struct {
	row     *store.UserRow
	message *entry
	purged  bool
}

// Seen is a message as an archive should serve it to a user.
type Seen struct {
	Mid         int64
	Sender      string
	ContentType int32
	// SearchableKey is what a search may match: Text, or nothing where remote search is off.
	SearchableKey string
	// Text, Detail, Binary and MediaURL are the payload's searchableContent, content,
	// binaryContent (not in Base64) and remoteMediaUrl.
	Text, Detail, Binary, MediaURL string
	// Extra is empty for a placeholder. An archive may keep a recall's s, ts and t there, but no content.
	Extra string
}

// View is all that one user may read. Each conversation is in mid order, and none is empty.
type View map[Conversation][]Seen

// Users lists, sorted, everyone who has sent or received a message or joined a group.
func (s *Sim) Users() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.timelines))
}

// View returns what the user should see now.
func (s *Sim) View(user string) View {
	s.mu.Lock()
	defer s.mu.Unlock()
	view, now := View{}, time.Now()
	show := func(e *entry) {
		lifetime := time.Duration(e.payload.ExpireDuration) * time.Second
		if e.hasBody && !s.isPastHolders(user, e.At) && (lifetime == 0 || now.Before(e.At.Add(lifetime))) {
			c := e.seenBy(user)
			view[c] = append(view[c], s.seen(e))
		}
	}
	for _, d := range s.timelines[user] {
		show(d.message)
	}
	for _, g := range s.groups {
		joined, member := g.joined[user]
		if !member {
			continue
		}
		for _, e := range g.history {
			if (g.SharesHistory || !e.At.Before(joined)) && s.addresses(e, user) {
				show(e)
			}
		}
	}
	for c, messages := range view {
		slices.SortFunc(messages, func(a, b Seen) int { return cmp.Compare(a.Mid, b.Mid) })
		view[c] = slices.Compact(messages)
	}
	return view
}

// addresses reports whether a super group's message is for this member. Of a directed message's
// recipients the source proves only the first, in the body's _to, and a bare body proves none.
func (s *Sim) addresses(e *entry, member string) bool {
	return len(e.To) == 0 || member == e.From || member == e.To[0] && !s.bareBodies
}

func (s *Sim) seen(e *entry) Seen {
	p := e.payload
	seen := Seen{
		Mid: e.mid, Sender: e.From, ContentType: p.Type,
		Text: p.SearchableContent, Detail: p.Content, Binary: string(p.Data), MediaURL: p.RemoteMediaUrl,
	}
	if !s.opts.NoRemoteSearch {
		seen.SearchableKey = p.SearchableContent
	}
	if !isPlaceholder(p) {
		seen.Extra = p.Extra
	}
	return seen
}

func isPlaceholder(p *wildfire.MessageContent) bool {
	return p.Type == wildfire.RecallType || p.Type == wildfire.DeleteType
}

// record notes a message and timeline rows committed for it.
func (s *Sim) record(e *entry, rows []store.Row) {
	if s.opts.NoRecord {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages[e.mid] = e
	s.noteUser(e.From)
	for _, row := range rows {
		switch r := row.(type) {
		case *store.UserRow:
			s.timelines[r.User] = append(s.timelines[r.User], delivery{row: r, message: e})
		case *store.GroupRow:
			s.groups[r.Group].history = append(s.groups[r.Group].history, e)
		}
	}
}

func (s *Sim) noteUser(user string) {
	if _, known := s.timelines[user]; !known {
		s.timelines[user] = nil
		s.listUser(user)
	}
}
