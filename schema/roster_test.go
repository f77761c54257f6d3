package schema

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/schema/wildfire"
)

// randomRows are mostly a group's ordinary rows. Now and then each field departs from that.
func randomRows(random *rand.Rand, count int) (rows []*Delivery) {
	for range count {
		row := &Delivery{
			Mid: random.Int64() >> random.IntN(64), Version: random.Uint64() >> random.IntN(64), User: []string{"alice", "张三"}[random.IntN(2)],
			ConvType: wildfire.Group, ConvTarget: "team", ShownTarget: "team", ContentType: []int32{1, wildfire.RecallType, -1}[random.IntN(3)],
		}
		departures := []func(){
			func() { row.Mid = -row.Mid },
			func() { row.ConvType = int32(random.IntN(4)) },
			func() { row.ConvTarget, row.ShownTarget = "other", "other" },
			func() { row.ConvLine = 1 },
			func() { row.User, row.SuperGroup = "", true },
			func() { row.ShownTarget = "" },
			func() { row.Directed = true },
			func() { row.RowRef = random.Uint64() },
			func() { row.DeletedAt = 1 },
			func() { row.Summary = &DeleteSummary{At: 1} },
		}
		if n := random.IntN(3 * len(departures)); n < len(departures) {
			departures[n]()
		}
		rows = append(rows, row)
	}
	return rows
}

func TestRostersLoseNothing(t *testing.T) {
	require.Equal(t, 13, new(Delivery).ProtoReflect().Descriptor().Fields().Len(), "a new field must go into rosters, or keep its row out of them")
	encodings := func(rows []*Delivery) (all []string) {
		for _, row := range rows {
			value, err := row.MarshalVT()
			require.NoError(t, err)
			all = append(all, string(value))
		}
		return all
	}
	var encoder Encoder
	random, long, short := rand.New(rand.NewPCG(1, 0)), 0, 0
	for range 500 {
		batch := &Batch{Deliveries: randomRows(random, random.IntN(30))}
		value, err := encoder.Encode(batch)
		require.NoError(t, err)
		decoded, err := DecodeBatch(value)
		require.NoError(t, err)
		require.ElementsMatch(t, encodings(batch.Deliveries), encodings(decoded.Deliveries))
		long, short = long+batch.SizeVT(), short+len(value)
	}
	require.Less(t, short, long)
}

func TestARaggedRosterIsRefused(t *testing.T) {
	value, err := (&Batch{Format: Format, Rosters: []*Roster{{Users: []string{"alice", "bob"}, MidSteps: []int64{1}}}}).MarshalVT()
	require.NoError(t, err)
	_, err = DecodeBatch(value)
	require.ErrorContains(t, err, "differ in length")
}
