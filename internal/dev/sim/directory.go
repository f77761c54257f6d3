package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/dev/sim/store"
)

// Wildfire's codes.
const (
	robotUser     = 1
	ownerMember   = 2
	removedMember = 4
)

// directory is the record of users and groups. Its changes are queued under Sim.mu, so that
// the source gets them in the record's order, and are written before the next message.
type directory struct {
	store *store.Directory
	// history holds each row's states in turn, or with NoRecord the last.
	history map[store.EntryKey][]store.Entry
	// destroyed holds when each user last was, in Unix milliseconds.
	destroyed map[string]int64
	queued    []directoryWrite
	clock     int64
	writing   sync.Mutex
}

type directoryWrite struct {
	key   store.EntryKey
	entry store.Entry
	at    int64
}

func userKey(id string) store.EntryKey  { return store.EntryKey{Kind: "user", ID: id} }
func groupKey(id string) store.EntryKey { return store.EntryKey{Kind: "group", ID: id} }

func memberKey(group, user string) store.EntryKey {
	return store.EntryKey{Kind: "member", ID: group, Member: user}
}

// entry returns a row's present state. One that never was counts as deleted.
func (s *Sim) entry(key store.EntryKey) store.Entry {
	if states := s.directory.history[key]; len(states) > 0 {
		return states[len(states)-1]
	}
	return store.Entry{Deleted: true}
}

// edit changes a row, or creates it, as of a time; zero means now.
func (s *Sim) edit(key store.EntryKey, at time.Time, change func(*store.Entry)) {
	d := &s.directory
	if d.store == nil {
		return
	}
	before := s.entry(key)
	after := before
	if before.Deleted {
		after = store.Entry{}
	}
	if change(&after); after == before || before.Deleted && after.Deleted {
		return
	}
	millis := at.UnixMilli()
	if at.IsZero() {
		d.clock = max(d.clock+1, s.timeOf(at).UnixMilli())
		millis = d.clock
	}
	if s.opts.NoRecord {
		delete(d.history, key)
	}
	d.history[key], d.queued = append(d.history[key], after), append(d.queued, directoryWrite{key, after, millis})
}

// SyncDirectory writes the changes to users and groups that no message has followed yet.
func (s *Sim) SyncDirectory(ctx context.Context) error {
	d := &s.directory
	if d.store == nil {
		return nil
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	s.mu.Lock()
	writes := d.queued
	d.queued = nil
	s.mu.Unlock()
	for _, w := range writes {
		if err := d.store.Put(ctx, w.key, w.entry, w.at); err != nil {
			return fmt.Errorf("write %v: %w", w.key, err)
		}
	}
	return nil
}

// Directory returns the states that each row has had, oldest first.
func (s *Sim) Directory() map[store.EntryKey][]store.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.directory.history)
}

// listUser gives a row to a user who has never had one.
func (s *Sim) listUser(id string) {
	if s.directory.store != nil && s.entry(userKey(id)).Deleted {
		s.edit(userKey(id), siteFounded, func(e *store.Entry) { e.Name, e.Login = NameOf(id), loginOf(id) })
	}
}

func (s *Sim) listUsers(ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		s.listUser(id)
	}
}

func loginOf(user string) string { return "wf_" + user }

// SetName renames a user, or creates one. A destroyed user's id goes to someone new.
func (s *Sim) SetName(user, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.edit(userKey(user), time.Time{}, func(e *store.Entry) { e.Name, e.Login, e.Destroyed = name, loginOf(user), false })
}

// SetGroupName renames a group that exists.
func (s *Sim) SetGroupName(id, name string) { s.rename(groupKey(id), name) }

// SetAlias sets a member's name in a group.
func (s *Sim) SetAlias(group, user, alias string) { s.rename(memberKey(group, user), alias) }

func (s *Sim) rename(key store.EntryKey, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.entry(key).Deleted {
		s.edit(key, time.Time{}, func(e *store.Entry) { e.Name = name })
	}
}

// SetRobot creates a robot, which is a user too.
func (s *Sim) SetRobot(id, name, owner string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.edit(userKey(id), time.Time{}, func(e *store.Entry) { e.Name, e.Login, e.Type = name, id, robotUser })
	s.edit(store.EntryKey{Kind: "robot", ID: id}, time.Time{}, func(e *store.Entry) { e.Owner = owner })
}

// SetChatroom creates a chatroom, or changes its title.
func (s *Sim) SetChatroom(id, title string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.edit(store.EntryKey{Kind: "chatroom", ID: id}, time.Time{}, func(e *store.Entry) { e.Name = title })
}

// listGroup writes a group's settings. A dismissed group loses its row, and those of its members.
func (s *Sim) listGroup(id string, settings Group, at time.Time, founder string) {
	s.edit(groupKey(id), at, func(e *store.Entry) {
		if e.Name == "" {
			e.Name = groupName(randomFor(id))
		}
		if e.Owner == "" {
			e.Owner = founder
		}
		if e.Deleted = settings.Deleted; !e.Deleted {
			e.Super, e.SharesHistory = settings.Super, settings.SharesHistory
		}
	})
	if settings.Deleted {
		s.deleteMembers("member", id, nil)
	}
}

func (s *Sim) deleteMembers(kind, id string, except []string) {
	for key := range s.directory.history {
		if key.Kind == kind && key.ID == id && !slices.Contains(except, key.Member) {
			s.edit(key, time.Time{}, func(e *store.Entry) { e.Deleted = true })
		}
	}
}

// listMember makes a group's first member its owner.
func (s *Sim) listMember(id, user string, joined time.Time) {
	if s.directory.store == nil {
		return
	}
	s.listUser(user)
	s.listGroup(id, s.groups[id].Group, joined, user)
	s.edit(memberKey(id, user), joined, func(e *store.Entry) {
		e.Type, e.Joined = 0, joined.UnixMilli()
		if s.entry(groupKey(id)).Owner == user {
			e.Type = ownerMember
		}
	})
}

func (s *Sim) unlistMember(id, user string) {
	if !s.entry(memberKey(id, user)).Deleted {
		s.edit(memberKey(id, user), time.Time{}, func(e *store.Entry) { e.Type = removedMember })
	}
}

func (s *Sim) listChannel(id string, c channel) {
	s.edit(store.EntryKey{Kind: "channel", ID: id}, time.Time{}, func(e *store.Entry) {
		e.Name, e.Owner = pick(randomFor(id), departments)+"公告", c.owner
	})
	s.deleteMembers("subscriber", id, c.subscribers)
	for _, user := range c.subscribers {
		s.edit(store.EntryKey{Kind: "subscriber", ID: id, Member: user}, time.Time{}, func(*store.Entry) {})
	}
}

// unlistUser blanks the names and keeps the row, as Wildfire does.
func (s *Sim) unlistUser(id string) {
	s.edit(userKey(id), time.Time{}, func(e *store.Entry) { e.Name, e.Login, e.Destroyed = "", id, true })
	if s.directory.store != nil {
		s.directory.destroyed[id] = s.directory.clock
	}
}

// isPastHolders reports whether a message was sent before its reader's id was destroyed. A later
// recall or edit may give the id a row for it, but the message was another person's.
func (s *Sim) isPastHolders(user string, sent time.Time) bool {
	at, destroyed := s.directory.destroyed[user]
	return destroyed && sent.UnixMilli() <= at
}
