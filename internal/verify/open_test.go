package verify

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

func openCounts(t *testing.T, v *Verifier) [2]int64 {
	record, err := Load(t.Context(), v.Archive)
	require.NoError(t, err)
	repairable, lost := record.Open(schema.AllMids)
	return [2]int64{repairable.Count, lost.Count}
}

func lastHour() schema.MidRange {
	return schema.MidRange{From: schema.FirstMid(time.Now().Add(-time.Hour)), To: schema.AllMids.To}
}

func TestDifferencesThatAnEarlierReleaseStoredStayOpenUntilAllDatesVerify(t *testing.T) {
	v := newVerifier(t, unarchived(t), testenv.ClickHouse(t))
	const stored = `{"finished":"2026-03-01T02:00:00Z","rows":900,"missing":90,"differing":15,"repaired":5,"changing":0,` +
		`"onlyArchived":0,"roughlyCounted":0,"removed":0,"bodiless":0,"stalled":false}`
	require.NoError(t, v.Archive.SetState(t.Context(), "last_verify", []byte(stored)))
	require.Equal(t, [2]int64{100, 0}, openCounts(t, v))

	summary, err := v.run(t.Context(), lastHour())
	require.NoError(t, err)
	require.EqualValues(t, 100, summary.Elsewhere)
	require.Equal(t, [2]int64{100, 0}, openCounts(t, v))

	v.write = v.Archive.Write
	_, err = v.run(t.Context(), schema.AllMids)
	require.NoError(t, err)
	require.Zero(t, openCounts(t, v))
}

func TestARunThatIsCutShortKeepsWhatItFound(t *testing.T) {
	v := newVerifier(t, unarchived(t), testenv.ClickHouse(t))
	ctx, interrupt := context.WithCancel(t.Context())
	v.write = func(context.Context, *schema.Batch) error {
		interrupt()
		return errors.New("interrupted")
	}
	_, err := v.run(ctx, schema.AllMids)
	require.Error(t, err)
	require.Equal(t, [2]int64{3, 0}, openCounts(t, v))
	record, err := Load(t.Context(), v.Archive)
	require.NoError(t, err)
	require.Nil(t, record.Last)
}

// Runs over random ranges, repairs and purges: a row that was found missing and
// never repaired always lies in an open range.
func TestNoUnrepairedDifferenceIsEverClosed(t *testing.T) {
	const mids = 3000
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		missing, noticed := make([]bool, mids), make([]bool, mids)
		for range 1 + random.IntN(mids/2) {
			missing[random.IntN(mids)] = true
		}
		var open []openRange
		var purgedBelow int64
		run := func(covered schema.MidRange, repair bool) {
			f, rows := newFindings(open), rowCounts{inSource: 1}
			for mid := max(covered.From, purgedBelow); mid < covered.To; mid++ {
				f.meet(mid, rows)
				missing[mid] = missing[mid] && !repair
				if noticed[mid] = missing[mid]; missing[mid] {
					f.leave([]Difference{{Mid: mid, Missing: true, rows: rows}})
				}
			}
			require.LessOrEqual(t, len(f.found), maxFoundRanges)
			open = f.apply(open, covered, 1)
		}
		for range 8 {
			from := random.Int64N(mids)
			run(schema.MidRange{From: from, To: from + random.Int64N(mids-from)}, random.IntN(3) == 0)
			if seed%2 == 0 {
				purgedBelow += random.Int64N(mids / 10)
			}
			for mid := range int64(mids) {
				if noticed[mid] && !slices.ContainsFunc(open, func(r openRange) bool { return r.mids().Contains(mid) }) {
					t.Fatalf("seed %d: mid %d is missing but not open", seed, mid)
				}
			}
		}
		run(schema.MidRange{To: mids}, true)
		for _, r := range open {
			require.True(t, r.Gone && r.From < purgedBelow, "seed %d: a full repair left %+v", seed, r)
		}
	}
}
