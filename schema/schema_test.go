package schema

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/schema/wildfire"
)

func TestRowsAreShownUnderThePeer(t *testing.T) {
	for _, c := range []struct {
		name, user, rowTarget, sender, bodyTarget, shown string
		needsBody                                        bool
	}{
		{"recipient", "bob", "alice|bob", "alice", "bob", "alice", false},
		{"sender", "alice", "alice|bob", "alice", "bob", "bob", false},
		{"note to self", "alice", "alice|alice", "alice", "alice", "alice", false},
		{"multicast", "bob", "alice|alice", "alice", "alice", "alice", false},
		{"one-sided, sender", "alice", "bob", "alice", "bob", "bob", true},
		{"one-sided, recipient", "bob", "bob", "alice", "bob", "alice", true},
		{"no target", "bob", "", "alice", "bob", "alice", true},
		{"robot sorts last", "bob", "alice|bob|robot", "robot", "alice|bob", "alice", true},
		{"robot sorts first", "carol", "bot|carol|alice", "bot", "carol|alice", "alice", true},
		{"an id with a bar", "bob", "a|z|bob", "a|z", "bob", "a|z", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			body := &Body{Mid: 1, Sender: c.sender, ConvTarget: c.bodyTarget}
			body.Normalize()
			for _, body := range []*Body{body, {Mid: 1, Sender: c.sender}} {
				if body.ConvTarget == "" && c.rowTarget == "" {
					continue
				}
				row := &Delivery{Mid: 1, User: c.user, ConvTarget: c.rowTarget}
				row.Normalize()
				require.Equal(t, c.needsBody, !row.Resolved())
				(&Batch{Bodies: []*Body{body}, Deliveries: []*Delivery{row}}).Resolve()
				require.Equal(t, c.shown, row.ShownTarget)
				require.Equal(t, wildfire.PairTarget(c.sender, c.bodyTarget), body.ConvTarget)
				require.Equal(t, body.Conversation(), row.Conversation())

				home, found := row.ConversationWithHash(body.Conversation().Hash(), c.sender)
				require.True(t, found)
				require.Equal(t, body.Conversation(), home)
			}
		})
	}
}

func TestBodiesAreDecodedWithOrWithoutXOR(t *testing.T) {
	hi := []byte{0x08, 0x01, 0x12, 0x02, 'h', 'i', 0x40, 0x03}
	masked := make([]byte, len(hi))
	for i := range hi {
		masked[i] = hi[i] ^ wildfire.XORMask
	}
	for _, data := range [][]byte{hi, masked} {
		body := &Body{Data: data}
		body.Normalize()
		require.Equal(t, hi, body.Data)
		require.EqualValues(t, 1, body.ContentType)
	}
	unparsable := &Body{Data: []byte{0xFF}, ContentType: 3}
	unparsable.Normalize()
	require.Equal(t, &Body{Data: []byte{0xFF}, ContentType: 3}, unparsable)
}

func TestEpochsRiseWithOrWithoutTheLastVersion(t *testing.T) {
	now := time.Now()
	first := NextEpoch(0, now)
	require.Greater(t, first, SavedVersion(&Age{Written: math.MaxUint32, Row: math.MaxInt64}))
	require.Greater(t, NextEpoch(0, now.Add(time.Second)), first+1<<30, "a lost checkpoint, a gigabyte later")
	require.Greater(t, NextEpoch(first, now.Add(-time.Hour)), first+1<<30, "a clock that went back")
}

func FuzzDecodeBatch(f *testing.F) {
	seed, err := (&Batch{
		Format: Format, Mark: &Mark{Version: 1}, Summaries: []*DeleteSummary{{Table: "t_messages_0"}},
		Bodies:     []*Body{{Mid: 1, Sender: "a", Data: []byte{8, 1}}, {Mid: -1}},
		Deliveries: []*Delivery{{Mid: 1, User: "b", ConvTarget: "a|b|c"}, {RowRef: 1, DeletedAt: 1}},
	}).MarshalVT()
	require.NoError(f, err)
	f.Add(seed)
	seed, err = new(Encoder).Encode(&Batch{Deliveries: randomRows(rand.New(rand.NewPCG(1, 0)), 20)})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, value []byte) {
		batch, err := DecodeBatch(value)
		if err != nil {
			return
		}
		rows := batch.Rows()
		if invalid, flaw := batch.TakeInvalid(); flaw != nil {
			rows -= invalid.Rows()
		}
		require.Equal(t, rows, batch.Rows())
		batch.Resolve()
		for _, row := range batch.Deliveries {
			require.True(t, row.User != "" || row.SuperGroup || !row.Resolved(), "a row of nobody would show to a whole group")
		}
	})
}
