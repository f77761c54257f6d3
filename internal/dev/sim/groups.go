package sim

import (
	"slices"
	"time"

	"wfarchive/internal/dev/sim/imapi"
)

// Group holds a group's settings.
type Group = imapi.Group

type group struct {
	Group
	members []string
	joined  map[string]time.Time
	// history holds what was sent while it was a super group.
	history []*entry
}

type channel struct {
	owner       string
	subscribers []string
}

// SetGroup creates a group or changes its settings: it may turn super mid-life, or be dismissed.
func (s *Sim) SetGroup(id string, settings Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.group(id)
	g.Group = settings
	if !s.entry(groupKey(id)).Deleted {
		s.listGroup(id, settings, time.Time{}, "")
	}
	if settings.Deleted {
		g.members = nil
		clear(g.joined)
	}
	if s.opts.IM != nil {
		s.opts.IM.SetGroup(id, settings)
	}
}

// Join adds users to a group, creating an ordinary one if need be. The zero time means now.
// Joining again overwrites the join time, as in Wildfire.
func (s *Sim) Join(id string, at time.Time, users ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at.IsZero() {
		// The join gets a millisecond to itself, since Wildfire's rule for a tie is not known.
		at = s.timeOf(at).Add(time.Millisecond)
		s.clock = at.Add(time.Millisecond)
	}
	g := s.group(id)
	for _, user := range users {
		if _, member := g.joined[user]; !member {
			g.members = append(g.members, user)
		}
		g.joined[user] = at.Truncate(time.Millisecond)
		s.noteUser(user)
		s.listMember(id, user, at)
		s.tellIM(id, user, imapi.Member{Joined: at})
	}
}

// Leave removes a user from a group.
func (s *Sim) Leave(id, user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.group(id)
	g.members = without(g.members, user)
	delete(g.joined, user)
	s.unlistMember(id, user)
	s.tellIM(id, user, imapi.Member{Removed: true})
}

// SetChannel creates a channel or replaces its owner and subscribers.
func (s *Sim) SetChannel(id, owner string, subscribers ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels[id] = channel{owner, slices.Clone(subscribers)}
	s.listChannel(id, s.channels[id])
}

func (s *Sim) group(id string) *group {
	if s.groups[id] == nil {
		s.groups[id] = &group{joined: map[string]time.Time{}}
	}
	return s.groups[id]
}

func (s *Sim) tellIM(id, user string, m imapi.Member) {
	if s.opts.IM != nil {
		s.opts.IM.SetMember(id, user, m)
	}
}

func without(users []string, user string) []string {
	return slices.DeleteFunc(slices.Clone(users), func(u string) bool { return u == user })
}
