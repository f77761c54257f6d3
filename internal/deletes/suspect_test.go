package deletes

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/schema"
	"wfarchive/schema/rules"
)

const day = 24 * time.Hour

var start = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

func deleted(after, age time.Duration, subjects ...uint16) sum {
	at := start.Add(after)
	mid := schema.FirstMid(at.Add(-age))
	return sum{FirstAt: at.UnixMilli(), LastAt: at.UnixMilli(), OldestMid: mid, NewestMid: mid, Rows: 1, MinAge: age, Subjects: subjects}
}

func TestWhatIsSuspected(t *testing.T) {
	three := []sum{deleted(0, 180*day, 1), deleted(time.Second, 181*day, 2), deleted(2*time.Second, 180*day, 3)}
	for name, c := range map[string]struct {
		deliberate, known []sum
		rows              []uint64
	}{
		"both sides of a chat":     {deliberate: three[:2]},
		"three at one age":         {deliberate: three, rows: []uint64{3}},
		"three at different ages":  {deliberate: []sum{deleted(0, 10*day, 1), deleted(0, 20*day, 2), deleted(0, 40*day, 3)}},
		"three minutes apart":      {deliberate: []sum{three[0], deleted(3*time.Minute, 180*day, 2), deleted(6*time.Minute, 180*day, 3)}},
		"several in a transaction": {deliberate: []sum{deleted(0, 180*day, 0)}, rows: []uint64{1}},
		"a younger one among them": {deliberate: append([]sum{deleted(0, 12*day, 4)}, three...), rows: []uint64{3}},
		"older ones around them": {
			deliberate: append([]sum{deleted(-9*time.Minute, 300*day, 4), deleted(9*time.Minute, 300*day, 4), deleted(time.Hour, 300*day, 4)}, three...),
			rows:       []uint64{5},
		},
		"one beside a known purge": {deliberate: three[:1], known: []sum{deleted(5*time.Minute, 179*day, 0)}, rows: []uint64{1}},
		"a younger one beside it":  {deliberate: []sum{deleted(0, 100*day, 1)}, known: []sum{deleted(0, 179*day, 0)}},
		"one before a known purge": {deliberate: three[:1], known: []sum{deleted(2*time.Minute, 180*day+2*time.Minute)}, rows: []uint64{1}},
		"a false alarm among them": {
			deliberate: append([]sum{deleted(0, 6*day, 4), deleted(0, 6*day, 5), deleted(0, 6*day, 6), deleted(0, 6*day, 7)}, three...),
			rows:       []uint64{3, 4},
		},
		"a wide delete of young rows": {deliberate: []sum{deleted(0, time.Hour, 0), deleted(time.Minute, 20*day, 1)}, rows: []uint64{1}},
		"two nights":                  {deliberate: append([]sum{deleted(day, 180*day, 0)}, three...), rows: []uint64{3, 1}},
	} {
		var rows []uint64
		for _, purge := range suspect(c.deliberate, c.known) {
			rows = append(rows, purge.Rows)
		}
		require.Equal(t, c.rows, rows, name)
	}
}

// Readers obey the ledger, which must show all that the list counted, and nothing outside its times and ages.
func TestAcceptingShowsWhatWasListed(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all []sum
		for range 40 {
			after, age := time.Duration(random.IntN(3600_000))*time.Millisecond, time.Duration(3+random.IntN(60))*day
			all = append(all, deleted(after, age, uint16(random.IntN(12))))
		}
		for _, p := range list(rules.New(nil, nil), nil, all) {
			answer := p.Answer(schema.Decision_ACCEPT, time.Time{}, time.Time{}, time.Time{})
			inForce := rules.New([]*schema.Decision{answer}, nil)
			var shown uint64
			for _, d := range all {
				if !inForce.Hides(d.NewestMid, 1, d.FirstAt) {
					shown++
					require.WithinRange(t, utc(d.FirstAt), p.From, p.Until, "seed %d", seed)
					require.GreaterOrEqual(t, d.MinAge.Milliseconds(), p.MinAgeMillis, "seed %d", seed)
				}
			}
			require.GreaterOrEqual(t, shown, p.Rows, "seed %d", seed)
		}
	}
}
