package query_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/query"
	"wfarchive/schema/wildfire"
)

var team = []string{"alice", "bob", "carol", "dave"}

func inTeam(n int, readers ...string) chat {
	return chat{mid: nth(n), kind: wildfire.Group, from: "alice", to: "team", text: "hi", readers: readers}
}

func teamPage(n *node, user string) []int64 {
	return n.page(user, fetch, object{"convType": 1, "convTarget": "team", "limit": 30}).mids()
}

func TestOneMemberReadsANewMessageForAll(t *testing.T) {
	s := newSite(t)
	for n := 1; n <= 100; n++ {
		s.send(inTeam(n, team...))
	}
	s.flush()
	n := s.node(query.Options{LocalCache: true})
	eventuallyHits(t, "the other members",
		func(attempt int) {
			for _, user := range team {
				teamPage(n, user)
			}
			s.send(inTeam(101+attempt, team...))
			s.flush()
			time.Sleep(promised)
			teamPage(n, team[0])
		},
		func(attempt int) {
			for _, user := range team[1:] {
				require.Equal(t, down(101+attempt, 72+attempt), teamPage(n, user))
			}
		})
}

// Members get different messages and look at different times, so each one's window is outdated in its own way.
func TestEachMemberKeepsTheirOwnTimeline(t *testing.T) {
	t.Parallel()
	s, random := newSite(t), rand.New(rand.NewPCG(*seed, 2))
	some := func() []string {
		return slices.DeleteFunc(slices.Clone(team), func(string) bool { return random.IntN(3) == 0 })
	}
	holds, sent := map[string][]int64{}, 0
	n := s.node(query.Options{LocalCache: true, UserRate: -1})
	for round, messages := range []int{300, 1, 2, 0, 400, 1, 3, 1} {
		for range messages {
			sent++
			readers := some()
			s.send(inTeam(sent, readers...))
			for _, user := range readers {
				holds[user] = slices.Insert(holds[user], 0, nth(sent))
			}
		}
		if user, i := team[round%len(team)], random.IntN(25); round%3 == 0 {
			s.putRows(chat{mid: holds[user][i], kind: wildfire.Group, to: "team"}, 1, deleteTime, user)
			holds[user] = slices.Delete(holds[user], i, i+1)
		}
		s.flush()
		time.Sleep(promised)
		for _, user := range append(some(), some()...) {
			require.Equal(t, holds[user][:30], teamPage(n, user), "%s in round %d", user, round)
		}
	}
	for _, user := range team {
		var all []int64
		for request, more := (object{"convType": 1, "convTarget": "team", "limit": 100}), true; more; {
			r := n.page(user, fetch, request)
			all, request["startMid"], more = append(all, r.mids()...), r.Data.NextStartMid, r.Data.HasMore
		}
		require.Equal(t, holds[user], all, user)
	}
}
