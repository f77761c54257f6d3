package purge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/ingest/purging"
)

func TestAPlanMakesRoomBeforeItNeedsAny(t *testing.T) {
	plan := newPlan(time.Now(), []purging.Table{
		{Name: "rebuilt", Rows: 9, Kept: 1, Bytes: 1000, Method: purging.Copy, Shrink: true, Spare: 100, Logged: 30},
		{Name: "untouched", Kept: 5, Bytes: 500, Method: purging.Delete},
		{Name: "trimmed", Rows: 1, Kept: 9, Bytes: 100, Method: purging.Delete, Logged: 4},
		{Name: "emptied", Rows: 5, Bytes: 50, Method: purging.Empty, Shrink: true},
		{Name: "left large", Kept: 1, Bytes: 70, Method: purging.Delete},
	}, map[string]int64{"left large": 20})
	var order []string
	for _, table := range plan.Tables {
		order = append(order, table.Name)
	}
	require.Equal(t, []string{"emptied", "left large", "trimmed", "rebuilt"}, order)
	require.Equal(t, []int64{15, 1720, 1000, 10, 34, 34}, []int64{plan.Rows, plan.Bytes, plan.Freed, plan.Reused, plan.Logged, plan.Spare})
}

func TestTheScheduleRestsUntilTheDayAfterAPurgeThatDidItsWork(t *testing.T) {
	began := time.Date(2026, 3, 31, 23, 0, 0, 0, time.Local)
	keptFrom := func(now time.Time) time.Time { return now.AddDate(0, 0, -180) }
	done := Record{State: Done, Began: began, Before: keptFrom(began)}
	require.Equal(t, began.Add(time.Hour), done.next(keptFrom))
	require.Zero(t, Record{State: Done, Began: began, Before: began.AddDate(-1, 0, 0)}.next(keptFrom))
	for _, state := range []State{"", Stopped, Interrupted} {
		done.State = state
		require.Zero(t, done.next(keptFrom), state)
	}
	require.Equal(t, began.Add(maxSilence), Record{State: Running, Updated: began}.next(keptFrom))
}
