package rules

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/schema"
)

func midsOf(stays []Stay) (edges []int64) {
	for _, stay := range stays {
		edges = append(edges, stay.Mids.From, stay.Mids.To)
	}
	return edges
}

func TestStays(t *testing.T) {
	const now = math.MaxInt64
	since := func(mid int64) []schema.MidRange { return []schema.MidRange{{From: mid, To: now}} }
	for name, c := range map[string]struct {
		Membership
		want []int64
	}{
		"a first stay that rejoining overwrote": {Membership{Recorded: since(40), Signs: []Sign{{10, Spoke}, {20, Left}, {41, Joined}}}, []int64{0, 21, 40, now}},
		"a silent founder who left":             {Membership{Signs: []Sign{{20, Left}}}, []int64{0, 21}},
		"a dismissed group":                     {Membership{Signs: []Sign{{10, Joined}, {30, Dismissed}}}, []int64{10, 31}},
		"one who left before the dismissal":     {Membership{Signs: []Sign{{10, Joined}, {20, Left}, {30, Dismissed}}}, []int64{10, 21}},
		"a forged notice of leaving":            {Membership{Recorded: since(5), Signs: []Sign{{20, Left}}}, []int64{5, now}},
		"one who went with no notice":           {Membership{Signs: []Sign{{10, Joined}, {15, Spoke}}, Out: true}, []int64{10, 16}},
		"a group that shares its history":       {Membership{Recorded: since(40), Sharing: since(50)}, []int64{0, now}},
		"one that shared it only afterwards":    {Membership{Recorded: []schema.MidRange{{From: 10, To: 20}}, Sharing: since(50)}, []int64{10, 20}},
	} {
		require.Equal(t, c.want, midsOf(c.Readable()), name)
	}
}

// The directory is copied at a random moment, and then has only the last stay so far. The notices must make up for the rest.
func TestNoticesRestoreTheStaysThatTheDirectoryLost(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var m Membership
		var truth []schema.MidRange
		for from := random.Int64N(2) * 5; len(truth) == 0 || random.IntN(3) > 0; {
			stay := schema.MidRange{From: from, To: from + 2 + random.Int64N(9)}
			if from > 0 {
				m.Signs = append(m.Signs, Sign{from, Joined})
			}
			m.Signs = append(m.Signs, Sign{from + random.Int64N(stay.To-from), Spoke}, Sign{stay.To - 1, Left})
			truth, from = append(truth, stay), stay.To+1+random.Int64N(9)
		}
		m.Recorded = slices.Clone(truth[random.IntN(len(truth)+1):])
		random.Shuffle(len(m.Signs), func(i, j int) { m.Signs[i], m.Signs[j] = m.Signs[j], m.Signs[i] })
		var found []schema.MidRange
		for _, stay := range m.Stays() {
			found = append(found, stay.Mids)
		}
		require.Equal(t, truth, found, "seed %d", seed)
	}
}
