package localtime

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestADayBeginsAtItsFirstMoment(t *testing.T) {
	// Between them these skip midnight, repeat it, and skip a whole day, on both sides of Greenwich.
	for _, name := range []string{"", "Asia/Shanghai", "America/Sao_Paulo", "America/Santiago", "America/Havana", "Asia/Amman", "Africa/Cairo", "Pacific/Apia"} {
		zone, err := Zone(name)
		require.NoError(t, err)
		for day := time.Date(2011, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 2042; day = day.AddDate(0, 0, 1) {
			first, date := First(day, zone), day.Format(time.DateOnly)
			if first.Format(time.DateOnly) < date || first.Add(-time.Nanosecond).Format(time.DateOnly) >= date {
				t.Fatalf("%s in %s does not begin at %s", date, name, first)
			}
		}
	}
}

func TestZonesAreNamed(t *testing.T) {
	zone, err := Zone(" Asia/Shanghai ")
	require.NoError(t, err)
	at := time.Date(2026, 2, 28, 16, 0, 0, 0, time.UTC)
	require.Equal(t, "2026-03-01 00:00:00 UTC+08:00", Stamp(at.In(zone)))
	require.Equal(t, "Asia/Shanghai (UTC+08:00)", ZoneAt(at.In(zone)))
	require.Equal(t, "UTC", ZoneAt(at))
	for _, wrong := range []string{"Beijing", "+08:00", "../zoneinfo/UTC"} {
		_, err = Zone(wrong)
		require.ErrorContains(t, err, "such as Asia/Shanghai")
	}
	zone, err = Zone(MachineZone())
	require.NoError(t, err)
	require.Equal(t, Stamp(at.Local()), Stamp(at.In(zone)))
}
