package query_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/query"
	"wfarchive/schema/wildfire"
)

// A mid holds its time, so it would tell a former member when the group last spoke.
func TestTheListNamesNoMidOfAGroupThatTheUserLeft(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.send(chat{mid: nth(1), kind: wildfire.Group, from: "bob", to: "crowd", text: "before", readers: []string{"alice", "bob"}},
		chat{mid: nth(2), kind: wildfire.Group, from: "bob", to: "crowd", text: "after", super: true})
	s.flush()
	s.im.SetMember("crowd", "alice", imapi.Member{Removed: true})
	r := s.node(query.Options{}).page("alice", listPath, object{"convType": wildfire.Group, "convTarget": "crowd"})
	require.Len(t, r.Data.Conversations, 1)
	require.Equal(t, [2]int64{nth(1), nth(1)}, [2]int64{r.Data.Conversations[0].LastMessage.Mid, r.Data.NextStartMid})
}
