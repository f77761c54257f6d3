package ledger_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"wfarchive/internal/archive"
	"wfarchive/internal/conversation"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/ledger"
	"wfarchive/internal/stream/relay"
	"wfarchive/internal/web"
	"wfarchive/schema"
	"wfarchive/sink"
)

func TestABlankIDIsNotAllConversations(t *testing.T) {
	for _, field := range []string{`"group":""`, `"Group":null`, `"chat":" "`, `"user":null`, `"hold":""`, `"gruop":"g"`} {
		_, err := web.Decode[ledger.Request]([]byte(`{"period":"1d",` + field + `}`))
		require.Error(t, err, field)
	}
	request, err := web.Decode[ledger.Request]([]byte(`{"period":"1d","group":"g","reason":""}`))
	require.NoError(t, err)
	require.Equal(t, ledger.Request{Period: "1d", Name: conversation.Name{Group: "g"}}, request)
}

func TestAPrintedLedgerIsReadBackWhole(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	made := []*schema.Decision{
		{Id: "a", At: 1001, Kind: schema.Decision_RETAIN, Conversation: "1:g", Period: 5000, Actor: "olga", Reason: "why"},
		{Id: "b", At: 1002, Kind: schema.Decision_LIFT, User: "id:ann", Lifts: "h"},
		{Id: "c", At: 1003, Kind: schema.Decision_UNHIDE, From: 1, Until: 2},
	}
	require.NoError(t, service.Archive.Record(t.Context(), made...))
	entries, err := service.Ledger(t.Context())
	require.NoError(t, err)
	text, err := json.Marshal(entries)
	require.NoError(t, err)
	read, err := ledger.ParseLedger([]byte("\uFEFF" + string(text) + "\r\n"))
	require.NoError(t, err)
	for i := range made {
		require.True(t, proto.Equal(made[i], read[i]), read[i])
	}
	_, err = ledger.ParseLedger([]byte(strings.Replace(string(text), `"conversation":"1:g",`, "", 1)))
	require.ErrorContains(t, err, "entry 1")
}

func TestOnlyAHoldGoesAheadWithoutTheStream(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	inbox, err := relay.Open("file://" + t.TempDir())
	require.NoError(t, err)
	service.Stream = streamOf(inbox, nil)
	preview, err := service.Erase(t.Context(), ledger.Request{User: "id:ann"})
	require.NoError(t, err)
	require.Contains(t, preview.Notes[0], "every archive")

	down := errors.New("down")
	service.Stream = streamOf(nil, down)
	_, err = service.Erase(t.Context(), ledger.Request{User: "id:ann", Yes: true})
	require.ErrorIs(t, err, down)
	hold, err := service.AddHold(t.Context(), ledger.Request{User: "id:ann"})
	require.NoError(t, err)
	require.Contains(t, hold.Notes[0], "in force")
}

func TestAnErasureTakesOnlyItsOwnAndIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store := service.Archive
	announced := func() string {
		sweep(t, store, true)
		last, err := store.LastRemoval(t.Context())
		require.NoError(t, err)
		return last
	}
	_, err := service.Erase(t.Context(), ledger.Request{User: "id:1", Yes: true})
	require.NoError(t, err)
	first := announced()
	require.NotEmpty(t, first, "though this sweep found nothing")
	require.Equal(t, first, announced())

	require.NoError(t, store.AddDeadLetters(t.Context(), []archive.DeadLetter{
		{ID: "import/owner", Value: []byte(`mid=7 owner="1" sender_id="2" conv_type=0`)},
		{ID: "import/sender", Value: []byte(`mid=7 owner="2" sender_id="1" conv_type=0`)},
		{ID: "import/other", Value: []byte(`mid=1 owner="2" sender_id="3" conv_type=1 conv_line=1`)},
	}))
	require.EqualValues(t, 1, count(t, store, "dead_letters"))
	require.EqualValues(t, 1, count(t, store, "dead_letters WHERE id = 'import/other'"))

	shown := chat("1", "2", time.Hour, "erased")
	shown.Append(chat("2", "3", time.Hour, "harmless"))
	require.NoError(t, store.OmitRemoved(t.Context(), shown))
	require.Equal(t, 3, shown.Rows())
	require.Equal(t, "2", shown.Bodies[0].Sender)
}

func TestAReplayLeavesToTheSinkWhatAHoldMayCover(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	store, early := service.Archive, chat("ann", "bob", day, "held")
	_, err := service.AddHold(t.Context(), ledger.Request{User: "id:bob"})
	require.NoError(t, err)
	_, err = service.Erase(t.Context(), ledger.Request{User: "id:ann", Yes: true})
	require.NoError(t, err)
	// The sink has stopped between the body and its rows, and a later part of the stream is replayed.
	write(t, store, []*schema.Batch{{Bodies: early.Bodies}})
	require.NoError(t, store.SaveProgress(t.Context(), []archive.Progress{{Name: "stream/0", StreamID: "id", ReadThrough: 1}}))
	require.NoError(t, sink.RemoveAfterReplay(t.Context(), store, []archive.Progress{{ReadThrough: time.Now().UnixMilli()}}))
	require.EqualValues(t, 1, count(t, store, "bodies"))
}
