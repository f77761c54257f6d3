package ledger_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/conversation"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
)

func TestADecisionOnAFastClickHouseRemovesNothingEarly(t *testing.T) {
	t.Parallel()
	url, yearAgo := testenv.ClickHouse(t), time.Now().Add(-365*day)
	synctest.Test(t, func(t *testing.T) {
		// From here on, ClickHouse's clock is a year ahead of the node's.
		time.Sleep(time.Until(yearAgo))
		service := newService(t, url)
		write(t, service.Archive, []*schema.Batch{chat("ann", "bob", day, "a")})
		require.NoError(t, service.Decide(t.Context(), &schema.Decision{Kind: schema.Decision_RETAIN, At: time.Now().UnixMilli(), Period: 30 * day.Milliseconds()}))

		hold, err := service.AddHold(t.Context(), ledger.Request{Name: conversation.Name{Group: "id:legal"}})
		require.NoError(t, err)
		require.True(t, hold.Decided)
		sweep(t, service.Archive, true)
		require.EqualValues(t, 1, count(t, service.Archive, "bodies"))

		_, err = service.Erase(t.Context(), ledger.Request{User: "ann", Yes: true})
		require.ErrorAs(t, err, new(*fault.Refusal), "it would cover what is sent in the coming year")
	})
}
