package imapi

import (
	"maps"
	"slices"
	"time"
)

// Group holds a group's settings.
type Group struct {
	Super bool
	// SharesHistory is history_message: members may read from before they joined.
	SharesHistory bool
	// Deleted marks a dismissed group, which has no members.
	Deleted bool
}

// Member is one user's standing in a group.
type Member struct {
	// Joined is the latest join. The zero time is served as 0, as for rows of early Wildfire versions.
	Joined  time.Time
	Removed bool
}

type groupState struct {
	Group
	members map[string]Member
}

// SetGroup creates a group or replaces its settings. Members stay, unless the group is deleted.
func (s *Server) SetGroup(id string, g Group) {
	s.change(id, func(state *groupState) {
		state.Group = g
		if g.Deleted {
			clear(state.members)
		}
	})
}

// SetMember adds or replaces a member, creating an ordinary group if there is none.
func (s *Server) SetMember(group, user string, m Member) {
	s.change(group, func(state *groupState) { state.members[user] = m })
}

func (s *Server) change(id string, apply func(*groupState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.groups[id] == nil {
		s.groups[id] = &groupState{members: map[string]Member{}}
	}
	apply(s.groups[id])
}

func (s *Server) withGroup(id string, answer func(*groupState) (int, any)) (int, any) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case id == "":
		return codeBadParameter, nil
	case s.groups[id] == nil:
		return codeNotFound, nil
	}
	return answer(s.groups[id])
}

func (g *groupState) has(user string) bool {
	m, ok := g.members[user]
	return ok && !m.Removed
}

func (g *groupState) describe(user string) map[string]any {
	var joined int64
	if t := g.members[user].Joined; !t.IsZero() {
		joined = t.UnixMilli()
	}
	return map[string]any{"member_id": user, "alias": "", "type": 0, "extra": "", "createDt": joined}
}

func (s *Server) member(in request) (int, any) {
	if in.MemberID == "" {
		return codeBadParameter, nil
	}
	return s.withGroup(in.GroupID, func(g *groupState) (int, any) {
		if !g.has(in.MemberID) {
			return codeNotFound, nil
		}
		return codeOK, g.describe(in.MemberID)
	})
}

func (s *Server) members(in request) (int, any) {
	return s.withGroup(in.GroupID, func(g *groupState) (int, any) {
		list := []any{}
		for _, user := range slices.Sorted(maps.Keys(g.members)) {
			if g.has(user) {
				list = append(list, g.describe(user))
			}
		}
		return codeOK, map[string]any{"members": list}
	})
}

func (s *Server) groupInfo(in request) (int, any) {
	return s.withGroup(in.GroupID, func(g *groupState) (int, any) {
		history := 0
		if g.SharesHistory {
			history = 1
		}
		return codeOK, map[string]any{
			"target_id": in.GroupID, "name": in.GroupID,
			"history_message": history, "super_group": g.Super, "deleted": g.Deleted,
		}
	})
}

func (s *Server) userGroups(in request) (int, any) {
	if in.UserID == "" {
		return codeBadParameter, nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	ids := []string{}
	for id, g := range s.groups {
		if g.has(in.UserID) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return codeOK, map[string]any{"groupIds": ids}
}
