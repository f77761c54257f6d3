package auditor_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/query/auditor"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func TestContextIsEveryNeighbourOnce(t *testing.T) {
	t.Parallel()
	r, random := newReader(t), rand.New(rand.NewPCG(5, 6))
	const first, end = 20, 580
	var bodies []*schema.Body
	groups := map[string][]*schema.Body{}
	for n := range 600 {
		b := body(n, fmt.Sprint("g", random.IntN(3)), []string{"hit", "other"}[min(random.IntN(6), 1)])
		switch {
		case n%7 == 0:
			// The neighbours of a multicast went to other people.
			b.ConvType, b.ConvTarget = wildfire.Private, "alice|alice"
		case b.SearchableKey == "hit" && n%5 == 0:
			// These end batches in the middle of conversations.
			b.Data = []byte(strings.Repeat("\x00", 2<<20))
		}
		if bodies = append(bodies, b); first <= n && n < end {
			groups[b.ConvTarget] = append(groups[b.ConvTarget], b)
		}
	}
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: bodies}))

	type step struct {
		auditor.Key
		context bool
	}
	const count = 3
	var want []step
	var size auditor.Size
	isHit := func(b *schema.Body) bool { return b.SearchableKey == "hit" }
	for _, group := range groups {
		for i, b := range group {
			if isHit(b) || b.ConvType == wildfire.Group && slices.ContainsFunc(group[max(i-count, 0):min(i+count+1, len(group))], isHit) {
				want = append(want, step{auditor.Key{Conv: b.Conversation().Hash(), Mid: b.Mid}, !isHit(b)})
				size.Add(&auditor.Message{Context: !isHit(b)})
			}
		}
	}
	slices.SortFunc(want, func(a, b step) int { return a.Compare(b.Key) })

	s, err := r.Select(t.Context(), auditor.Query{Words: "hit", From: second(first), To: second(end)})
	require.NoError(t, err)
	walk := func(after *auditor.Key) (got []step) {
		require.NoError(t, s.WalkAround(t.Context(), after, count, func(key auditor.Key, m *auditor.Message) error {
			got = append(got, step{key, m.Context})
			return nil
		}))
		return got
	}
	require.Equal(t, want, walk(nil))
	stop := len(want) / 2
	for !want[stop].context || !want[stop+1].context {
		stop++
	}
	require.Equal(t, want[stop+1:], walk(&want[stop].Key))
	counted, err := s.Size(t.Context(), count, func(int64) {})
	require.NoError(t, err)
	require.Equal(t, size, counted)
}
