package recovery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/fault"
)

// The sink's hourly looks over two months, with backups that a purge asks for in between.
func TestRotationReachesBackAndLetsErasuresGo(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		keeps := time.Duration(1+random.IntN(30)) * day
		start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		place := &turn{id: "archive"}
		for now := start; now.Before(start.Add(60 * day)); now = now.Add(lookInterval + wakeInterval) {
			if place.due(now, false, false) || random.IntN(50) == 0 {
				taken := entry{Archive: place.id, Backup: Backup{Name: fmt.Sprint(now.Unix()), Began: now}}
				if base := place.base(now); base != nil && random.IntN(20) > 0 {
					taken.Base = base.Name
				}
				place.entries = slices.Insert(place.entries, 0, taken)
			}
			staying := needed(place.entries, now.Add(-keeps))
			place.entries = slices.DeleteFunc(place.entries, func(e entry) bool { return !staying[e.Name] })

			oldest := place.entries[len(place.entries)-1]
			require.LessOrEqual(t, now.Sub(place.entries[0].Began), day, "seed %d", seed)
			require.Less(t, now.Sub(oldest.Began), keeps+8*day, "seed %d: what was erased just after this backup is still in it", seed)
			require.True(t, oldest.Began.Equal(start) || now.Sub(oldest.Began) >= keeps, "seed %d", seed)
			for _, e := range place.entries {
				require.True(t, e.Base == "" || place.newest(func(base entry) bool { return base.Name == e.Base }) != nil, "seed %d", seed)
			}
		}
	}
}

func TestTheLastGoodBackupStaysHoweverOld(t *testing.T) {
	t.Parallel()
	now := time.Now()
	aged := func(days int, b Backup) entry {
		b.Began = now.AddDate(0, 0, -days)
		return entry{Backup: b}
	}
	staying := needed([]entry{
		aged(40, Backup{Name: "broken", Broken: true}), aged(50, Backup{Name: "of damage", OfDamage: true}),
		aged(60, Backup{Name: "good", Base: "base"}), aged(61, Backup{Name: "earlier", Base: "base"}), aged(62, Backup{Name: "base"}), aged(70, Backup{Name: "old"}),
	}, now.Add(-day))
	require.True(t, staying["good"] && staying["base"])
	require.False(t, staying["earlier"] || staying["old"])
}

func TestABackupIsOverdueOnlyWhereOneIsExpected(t *testing.T) {
	t.Parallel()
	now := time.Now()
	longAgo := now.Add(-2 * day)
	for want, statuses := range map[fault.Code][]Status{
		"":                     {{}, {Place: "p", Since: now}, {Place: "p", Since: longAgo, Last: &Backup{Began: now.Add(-day)}}},
		fault.BackupOverdue:    {{Place: "p", Since: longAgo}, {Place: "p", Since: now, Last: &Backup{Began: longAgo}}},
		fault.BackupLacksFiles: {{Place: "p", Last: &Backup{Began: now, FilesLost: 1}}},
	} {
		for _, status := range statuses {
			var got fault.Code
			for _, trouble := range status.Troubles(now) {
				got += trouble.Code
			}
			require.Equal(t, want, got, "%+v", status)
		}
	}
}
