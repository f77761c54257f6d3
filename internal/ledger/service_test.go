package ledger_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/conversation"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func newService(t testing.TB, url string) ledger.Service {
	return ledger.Service{Archive: openArchive(t, url)}
}

// chat is a private message of some age, with both its rows.
func chat(from, to string, age time.Duration, text string) *schema.Batch {
	m := message{mid: wildfiretest.NewMid(time.Now().Add(-age), 1, len(text)), sender: from, home: schema.ConversationOf(from, wildfire.Private, to, 0)}
	return &schema.Batch{Format: schema.Format, Bodies: []*schema.Body{m.body(1, text)}, Deliveries: []*schema.Delivery{m.row(from), m.row(to)}}
}

func TestRequestsSayWhatTheyRemoveAndWaitForYes(t *testing.T) {
	t.Parallel()
	service := newService(t, testenv.ClickHouse(t))
	write(t, service.Archive, []*schema.Batch{
		chat("ann", "bob", 40*day, "a"), chat("ann", "cy", 2*day, "bb"), chat("bob", "ann", day, "ccc"), chat("cy", "bob", 50*day, "dddd"),
	})
	ask := func(act ledger.Action, r ledger.Request, decided bool, removes removal.Tally) *ledger.Outcome {
		t.Helper()
		outcome, err := act(service, t.Context(), r)
		require.NoError(t, err)
		require.Equal(t, decided, outcome.Decided)
		require.Equal(t, removes, outcome.Removes)
		return outcome
	}
	ask(ledger.Service.SetRetention, ledger.Request{Period: "30d"}, false, removal.Tally{Messages: 2, TimelineRows: 4})
	ask(ledger.Service.SetRetention, ledger.Request{Period: "7y"}, false, removal.Tally{})
	ask(ledger.Service.Erase, ledger.Request{User: "ann"}, false, removal.Tally{Messages: 2, TimelineRows: 5})
	require.Zero(t, count(t, service.Archive, "ledger"))

	ask(ledger.Service.AddHold, ledger.Request{User: "id:Cy"}, true, removal.Tally{})
	hold := ask(ledger.Service.AddHold, ledger.Request{User: " cy "}, true, removal.Tally{})
	require.Empty(t, hold.Notes)
	erased := ask(ledger.Service.Erase, ledger.Request{User: "ann", Yes: true}, true, removal.Tally{Messages: 1, TimelineRows: 4})
	require.Equal(t, removal.Tally{Messages: 1, TimelineRows: 1}, erased.Held)
	ask(ledger.Service.LiftHold, ledger.Request{Hold: hold.Decision.ID}, false, erased.Held)
	ask(ledger.Service.LiftHold, ledger.Request{User: "Cy"}, true, removal.Tally{})

	ask(ledger.Service.SetRetention, ledger.Request{Period: "forever", Name: conversation.Name{Chat: "cy, bob"}}, true, removal.Tally{})
	ask(ledger.Service.SetRetention, ledger.Request{Period: "30d", Yes: true}, true, removal.Tally{})
	ask(ledger.Service.LiftHold, ledger.Request{User: "cy", Yes: true}, true, erased.Held)
	ask(ledger.Service.ClearRetention, ledger.Request{Name: conversation.Name{Chat: "bob,cy"}}, false, removal.Tally{Messages: 1, TimelineRows: 2})

	for name, wrong := range map[string]struct {
		act     ledger.Action
		request ledger.Request
	}{
		"nobody, who owns the super groups' rows": {ledger.Service.Erase, ledger.Request{User: " ", Yes: true}},
		"a user within one group":                 {ledger.Service.Erase, ledger.Request{User: "ann", Name: conversation.Name{Group: "g"}, Yes: true}},
		"a user's retention":                      {ledger.Service.SetRetention, ledger.Request{User: "ann", Period: "1d", Yes: true}},
		"a blank group":                           {ledger.Service.SetRetention, ledger.Request{Name: conversation.Name{Group: " "}, Period: "1d", Yes: true}},
		"a misspelt id":                           {ledger.Service.Erase, ledger.Request{User: "Ann", Yes: true}},
		"a misspelt chat":                         {ledger.Service.SetRetention, ledger.Request{Name: conversation.Name{Chat: "ann,bobb"}, Period: "7y"}},
		"half a chat":                             {ledger.Service.AddHold, ledger.Request{Name: conversation.Name{Chat: "ann"}}},
		"a hold on nothing":                       {ledger.Service.AddHold, ledger.Request{}},
		"a lifted hold":                           {ledger.Service.LiftHold, ledger.Request{User: "cy"}},
		"an unset period":                         {ledger.Service.ClearRetention, ledger.Request{Name: conversation.Name{Group: "id:g"}}},
	} {
		_, err := wrong.act(service, t.Context(), wrong.request)
		require.ErrorAs(t, err, new(*fault.Refusal), name)
	}
}

func TestErasureReachesDeadLettersAndFlagsAmongThousandsOfErasures(t *testing.T) {
	t.Parallel()
	store := openArchive(t, testenv.ClickHouse(t))
	mixed := chat("ann", "bob", day, "secret")
	mixed.Append(chat("bob", "cy", day, "harmless"))
	value, err := mixed.MarshalVT()
	require.NoError(t, err)
	letters := []archive.DeadLetter{
		{ID: "mixed", Key: "0:0:ann|bob", Value: value},
		{ID: "cut short", Value: value[:len(value)-1]},
		{ID: "text", Value: []byte(`sender_id="ann" secret`)},
		{ID: "another's", Value: []byte(`sender_id="anna"`)},
	}
	require.NoError(t, store.AddDeadLetters(t.Context(), letters))
	write(t, store, []*schema.Batch{mixed})
	require.NoError(t, store.Exec(t.Context(), "INSERT INTO watch_flags (mid, conv, word) SELECT mid, conv, folded_key FROM bodies"))
	now := time.Now().UnixMilli()
	erasures := []*schema.Decision{{Id: "ann", Kind: schema.Decision_ERASE, At: now, Until: now, User: "ann"}}
	for i := range 3000 {
		erasures = append(erasures, &schema.Decision{Id: fmt.Sprint(i), Kind: schema.Decision_ERASE, At: now, Until: now, User: rand.Text()})
	}
	require.NoError(t, store.Record(t.Context(), erasures...))
	sweep(t, store, true)
	require.NoError(t, store.AddDeadLetters(t.Context(), letters))

	require.Zero(t, count(t, store, `dead_letters WHERE match(concat(key, value), 'secret|ann[^a]')`))
	require.EqualValues(t, 2, count(t, store, "dead_letters FINAL WHERE match(value, 'harmless|anna')"))
	require.EqualValues(t, 1, count(t, store, "bodies FINAL"))
	require.Zero(t, count(t, store, "watch_flags WHERE word = 'secret'"))
	require.EqualValues(t, 1, count(t, store, "watch_flags"))
}

func TestErasedTextLeavesTheDisk(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateClickHouse(t, engine.Options{})
	service := newService(t, server.URL())
	// Random bytes do not compress, so they stand in the files as they are.
	secret := make([]byte, 4096)
	_, _ = rand.Read(secret)
	message := chat("ann", "bob", day, "")
	message.Bodies[0].Data = secret
	write(t, service.Archive, []*schema.Batch{message, chat("bob", "cy", day, "harmless")})
	// A merge leaves its sources behind, and no mutation touches those.
	write(t, service.Archive, []*schema.Batch{chat("cy", "bob", day, "more")})
	require.NoError(t, service.Archive.Exec(t.Context(), "OPTIMIZE TABLE bodies FINAL"))
	onDisk := func() (found bool) {
		_ = filepath.WalkDir(server.Dir(), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path)
				found = found || bytes.Contains(content, secret[2000:2064])
			}
			return nil
		})
		return found
	}
	require.True(t, onDisk())

	_, err := service.Erase(t.Context(), ledger.Request{User: "ann", Yes: true})
	require.NoError(t, err)
	sweep(t, service.Archive, true)
	swept := time.Now()
	require.Eventually(t, func() bool { return !onDisk() }, 9*time.Minute, time.Second)
	t.Logf("the replaced parts were deleted %s after the sweep", time.Since(swept).Round(time.Second))
}

func FuzzParsePeriod(f *testing.F) {
	for text, want := range map[string]time.Duration{"90d": 90 * day, "7 Years": 2557 * day, "1y": 366 * day, "36h": 36 * time.Hour, "Forever": 0} {
		got, err := ledger.ParsePeriod(text)
		require.NoError(f, err)
		require.Equal(f, want, got, text)
		f.Add(text)
	}
	for _, text := range []string{"", "30", "6m", "0d", "-1d", "1.5y", "201y", "9999999999w"} {
		_, err := ledger.ParsePeriod(text)
		require.Error(f, err, text)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if period, err := ledger.ParsePeriod(text); err == nil && !strings.Contains(strings.ToLower(text), "ever") {
			require.GreaterOrEqual(t, period, time.Second)
		}
	})
}
