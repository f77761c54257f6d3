package e2e

import (
	endian "encoding/binary"
	"fmt"
	"math/big"
	"math/bits"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

// collidingPayloads returns two messages with one xxHash. That hash takes 32 bytes
// at a time, in four lanes, so bytes 32 to 39 can undo a change to bytes 0 to 7.
func collidingPayloads(t *testing.T) (yes, no []byte) {
	t.Helper()
	var prime1, prime2 uint64 = 11400714785074694791, 14029467366897019727
	payload := func(text string) []byte {
		data, err := (&wildfire.MessageContent{Type: 1, SearchableContent: text, Data: make([]byte, 64)}).MarshalVT()
		require.NoError(t, err)
		return data
	}
	firstLane := func(data []byte) uint64 {
		return bits.RotateLeft64(prime1+prime2+endian.LittleEndian.Uint64(data)*prime2, 31) * prime1
	}
	yes, no = payload("yes"), payload("no!")
	inverse := new(big.Int).ModInverse(new(big.Int).SetUint64(prime2), new(big.Int).Lsh(big.NewInt(1), 64)).Uint64()
	endian.LittleEndian.PutUint64(no[32:], (firstLane(yes)-firstLane(no))*inverse)
	require.Equal(t, xxhash.Sum64(yes), xxhash.Sum64(no))
	return yes, no
}

func TestACraftedEditNeverReplacesTheVersionBeforeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "")
	mid := s.say("alice", "bob", "")
	source := testenv.OpenMySQL(t, s.Settings["SOURCE_URL"])
	var table string
	require.NoError(t, source.QueryRowContext(t.Context(), `SHOW TABLES LIKE 't\_messages%'`).Scan(&table))
	edit := func(payload []byte) {
		_, err := source.ExecContext(t.Context(), "UPDATE "+table+" SET _data = ?", payload)
		require.NoError(t, err)
	}
	yes, no := collidingPayloads(t)
	edit(yes)
	s.start("run")
	s.awaitCaughtUp()
	edit(no)
	s.awaitCaughtUp()
	s.exec("OPTIMIZE TABLE bodies FINAL")
	require.Regexp(t, `(?s)edited.*earlier.*yes.*current.*no!`, s.run(0, "search").Stdout)
	s.run(0, "verify")

	s.exec("ALTER TABLE bodies DELETE WHERE position(data, 'no!') > 0 SETTINGS mutations_sync = 2")
	require.Regexp(t, fmt.Sprint(mid, ".*differs in content"), s.run(1, "verify").Stdout)
	s.run(0, "verify", "--repair")
	require.Regexp(t, `(?s)edited.*earlier.*yes.*current.*no!`, s.run(0, "search").Stdout)
}
