package watch

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func openList(t *testing.T, words string) *File {
	path := filepath.Join(t.TempDir(), "words.txt")
	require.NoError(t, os.WriteFile(path, []byte(words), 0o600))
	f, err := Open(path)
	require.NoError(t, err)
	return f
}

// rewrite returns the outcome of the second look, at which the change counts.
func rewrite(t *testing.T, f *File, words string) error {
	before := f.list.Load()
	require.NoError(t, os.WriteFile(f.path, []byte(words), 0o600))
	_ = f.reload(t.Context())
	require.Same(t, before, f.list.Load(), "the file may be half written")
	return f.reload(t.Context())
}

func TestAFaultyFileLeavesTheListInForce(t *testing.T) {
	f := openList(t, "")
	require.ErrorContains(t, f.Fault(), "no word")
	require.NoError(t, rewrite(t, f, "报价单，招标"))
	require.ErrorContains(t, rewrite(t, f, "# none\n"), "no word")
	require.ErrorContains(t, f.reload(t.Context()), "no word", "health keeps warning")
	require.NoError(t, os.Remove(f.path))
	require.ErrorIs(t, f.reload(t.Context()), os.ErrNotExist)
	require.Equal(t, []string{"报价单", "招标"}, f.list.Load().Words())
	require.NoError(t, rewrite(t, f, "bribe"))
	require.Equal(t, []string{"bribe"}, f.list.Load().Words())
}

func TestFlagsAndTheWebhookFollowTheList(t *testing.T) {
	ctx := t.Context()
	store, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer store.Close()
	// The site has remote search off, so the text is only in the payload.
	say := func(mid int64, sender, text string) {
		data, _ := (&wildfire.MessageContent{Type: 1, SearchableContent: text}).MarshalVT()
		body := &schema.Body{Mid: mid, Version: 1, Sender: sender, ConvType: wildfire.Group, ConvTarget: "g", ContentType: 1, Data: data}
		require.NoError(t, store.Write(ctx, &schema.Batch{Bodies: []*schema.Body{body}}))
	}
	statuses, calls := make(chan int, 1), make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case status := <-statuses:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		default:
			sent, _ := io.ReadAll(r.Body)
			calls <- string(sent)
		}
	}))
	defer server.Close()
	webhook, err := NewWebhook(server.URL + "/hook?token=hunter2")
	require.NoError(t, err)
	file := openList(t, "bribe\n“回扣” # kickbacks")
	w, n := newWatcher(store, file), newNotifier(store, Settings{file, webhook})
	flags := func() (flags []string) {
		require.NoError(t, w.step(ctx))
		require.NoError(t, store.QueryRow(ctx, "SELECT arraySort(groupUniqArray(concat(mid, word))) FROM watch_flags").Scan(&flags))
		return flags
	}

	require.NoError(t, store.Exec(ctx, "INSERT INTO bodies (conv, mid, searchable_key, stored_at) SELECT 1, 1, 'a bribe, a gift', now() - 86400"))
	say(2, "alice", "一点迴\u200b扣")
	say(3, "alice", "bri be")
	say(4, "carol", "BRIBE")
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusFound} {
		statuses <- status
		require.ErrorContains(t, n.step(ctx), "answered with status")
	}
	require.Equal(t, []string{"1bribe", "2回扣", "4bribe"}, flags())

	now := time.Now().UnixMilli()
	require.NoError(t, store.Record(ctx, &schema.Decision{Id: "1", Kind: schema.Decision_ERASE, User: "carol", At: now, Until: now}))
	require.NoError(t, n.step(ctx))
	require.Len(t, calls, 1)
	sentAt, _ := json.Marshal(schema.MidTime(2).UTC())
	require.JSONEq(t, `{"flagged":[{"mid":"2","messageDt":`+string(sentAt)+`,"senderId":"alice","convType":1,"convTarget":"g"}]}`, <-calls)
	say(5, "alice", "a gift")
	require.NoError(t, n.step(ctx))
	require.Empty(t, calls, "it hears of each message once")

	server.Close()
	say(6, "alice", "bribe")
	err = n.step(ctx)
	require.ErrorContains(t, err, "call watch_webhook")
	require.NotContains(t, err.Error(), "hunter2")

	require.Error(t, rewrite(t, file, ""))
	require.Len(t, flags(), 4, "an empty file clears no flag")
	require.NoError(t, rewrite(t, file, "Gift、回扣"))
	require.Equal(t, []string{"1gift", "2回扣", "5gift"}, flags())
	watched, err := store.WatchedWords(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"gift", "回扣"}, watched)
}
