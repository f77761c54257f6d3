package lifecycle_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/lifecycle"
	"wfarchive/schema"
)

func TestADecisionOnAFastClickHouseRemovesNothingEarly(t *testing.T) {
	t.Parallel()
	url, yearAgo := testenv.ClickHouse(t), time.Now().Add(-365*day)
	synctest.Test(t, func(t *testing.T) {
		// From here on, ClickHouse's clock is a year ahead of the node's.
		time.Sleep(time.Until(yearAgo))
		desk := newDesk(t, url)
		write(t, desk.Archive, []*schema.Batch{chat("ann", "bob", day, "a")})
		require.NoError(t, desk.Decide(t.Context(), &schema.Decision{Kind: schema.Decision_RETAIN, At: time.Now().UnixMilli(), Period: 30 * day.Milliseconds()}))

		hold, err := desk.AddHold(t.Context(), lifecycle.Request{Group: "legal"})
		require.NoError(t, err)
		require.True(t, hold.Decided)
		sweep(t, desk.Archive, true)
		require.EqualValues(t, 1, count(t, desk.Archive, "bodies"))

		_, err = desk.Erase(t.Context(), lifecycle.Request{User: "cy", Yes: true})
		require.ErrorAs(t, err, new(*fault.Refusal), "it would cover what is sent in the coming year")
	})
}
