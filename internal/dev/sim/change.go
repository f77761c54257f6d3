package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema/wildfire"
)

// Change qualifies a recall, an edit or an admin's delete. The zero value is the usual case.
type Change struct {
	// At stamps any new timeline rows; zero means now.
	At time.Time
	// By is the operator that a placeholder names. The default is the sender.
	By string
	// To limits the new timeline rows to these users, as a multicast recall may.
	To []string
	// Redeliver gives each present recipient of an edited message another timeline row.
	Redeliver bool
}

// Recall replaces a message with the type 80 placeholder, and gives everyone it would reach now
// a row for that. In a super group, whose real handling is not public, only the body changes.
func (s *Sim) Recall(ctx context.Context, mid int64, c Change) error {
	return s.change(mid, func(e *entry) error { return s.withdraw(ctx, e, wildfire.RecallType, c) })
}

// AdminDelete is like Recall, with type 81.
func (s *Sim) AdminDelete(ctx context.Context, mid int64, c Change) error {
	return s.change(mid, func(e *entry) error { return s.withdraw(ctx, e, wildfire.DeleteType, c) })
}

// DeleteBody is an admin's delete that leaves no placeholder.
func (s *Sim) DeleteBody(ctx context.Context, mid int64) error {
	return s.change(mid, func(e *entry) error {
		if err := s.removeBody(ctx, e); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		e.hasBody, e.withdrawn = false, true
		return nil
	})
}

// Edit replaces a message's content.
func (s *Sim) Edit(ctx context.Context, mid int64, content Content, c Change) error {
	return s.change(mid, func(e *entry) error {
		payload := content.payload()
		if err := s.upsert(ctx, s.body(e, payload)); err != nil {
			return err
		}
		var rows []store.Row
		if c.Redeliver {
			rows = s.furtherRows(e, payload, c)
		}
		return s.finishChange(ctx, e, payload, rows)
	})
}

// change refuses a message that has left the source, or that Wildfire would no longer change.
func (s *Sim) change(mid int64, apply func(*entry) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	e := s.messages[mid]
	s.mu.Unlock()
	if e == nil || e.withdrawn || e.purged {
		return fmt.Errorf("message %d is not recorded, or is already recalled, deleted or purged", mid)
	}
	return apply(e)
}

func (s *Sim) withdraw(ctx context.Context, e *entry, contentType int32, c Change) error {
	payload := e.placeholder(contentType, c.By)
	if err := s.removeBody(ctx, e); err != nil {
		return err
	}
	if err := s.insert(ctx, s.body(e, payload)); err != nil {
		return err
	}
	return s.finishChange(ctx, e, payload, s.furtherRows(e, payload, c))
}

// recallUnwritten recalls a message that is planned but not yet recorded, and returns the added rows.
func (s *Sim) recallUnwritten(e *entry) []store.Row {
	e.payload, e.withdrawn = e.placeholder(wildfire.RecallType, ""), true
	return s.furtherRows(e, e.payload, Change{At: e.At})
}

func (s *Sim) furtherRows(e *entry, payload *wildfire.MessageContent, c Change) []store.Row {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.To == nil {
		c.To = s.recipients(e)
	}
	return s.userRows(e, c.To, payload.Type, Current, s.timeOf(c.At))
}

func (s *Sim) finishChange(ctx context.Context, e *entry, payload *wildfire.MessageContent, rows []store.Row) error {
	if err := s.insertEach(ctx, rows); err != nil {
		return err
	}
	s.mu.Lock()
	e.payload, e.hasBody, e.withdrawn = payload, true, isPlaceholder(payload)
	s.mu.Unlock()
	s.record(e, rows)
	return nil
}

func (s *Sim) removeBody(ctx context.Context, e *entry) error {
	return s.remove(ctx, e.table, store.Filter{Mid: e.mid})
}

// DeleteForUser removes one message from one user's timeline.
func (s *Sim) DeleteForUser(ctx context.Context, user string, mid int64) error {
	return s.deleteRows(ctx, store.Filter{User: user, Mid: mid})
}

// ClearConversation removes the user's rows that name the conversation. Like the SQL it runs, it
// misses rows that show there but hold another target: multicasts, robot replies and old-style rows.
func (s *Sim) ClearConversation(ctx context.Context, user string, c Conversation) error {
	if c.Type == wildfire.Private {
		c.Target = wildfire.PairTarget(user, c.Target)
	}
	return s.deleteRows(ctx, store.Filter{User: user, Conversation: &c})
}

// DestroyUser removes the user's whole timeline and takes them out of their groups. Bodies stay.
func (s *Sim) DestroyUser(ctx context.Context, user string) error {
	s.mu.Lock()
	var groups []string
	for id, g := range s.groups {
		if _, member := g.joined[user]; member {
			groups = append(groups, id)
		}
	}
	s.mu.Unlock()
	for _, id := range groups {
		s.Leave(id, user)
	}
	s.mu.Lock()
	s.unlistUser(user)
	s.mu.Unlock()
	if err := s.SyncDirectory(ctx); err != nil {
		return err
	}
	return s.deleteRows(ctx, store.Filter{User: user})
}

func (s *Sim) deleteRows(ctx context.Context, f store.Filter) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.sending.Lock()
	defer s.sending.Unlock()
	if err := s.remove(ctx, store.Table{Kind: store.UserRows, Shard: wildfire.TimelineShard(f.User)}, f); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timelines[f.User] = afterDelete(s.timelines[f.User], f)
	return nil
}

// afterDelete returns what an archive should still show of a timeline. A row that a purge
// took is not deleted again, so it stays, unless several messages go and leave nothing beside it.
func afterDelete(timeline []delivery, f store.Filter) []delivery {
	matches := func(d delivery) bool {
		return (f.Mid == 0 || f.Mid == d.row.Mid) && (f.Conversation == nil || *f.Conversation == d.row.Conversation)
	}
	mids, conversations := map[int64]bool{}, map[Conversation]bool{}
	for _, d := range timeline {
		if matches(d) && !d.purged {
			mids[d.row.Mid], conversations[d.row.Conversation] = true, true
		}
	}
	return slices.DeleteFunc(timeline, func(d delivery) bool {
		cleared := len(mids) > 1 && (len(conversations) > 1 || conversations[d.row.Conversation])
		return matches(d) && (!d.purged || cleared)
	})
}
