package auditor_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/conversation"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/fault"
	"wfarchive/internal/match"
	"wfarchive/query/auditor"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const textType = 1

var began = time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)

func newReader(t testing.TB) *auditor.Reader { return readerOf(t, testenv.ClickHouse(t)) }

func readerOf(t testing.TB, url string) *auditor.Reader {
	store, err := migrate.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return &auditor.Reader{Archive: store}
}

func body(n int, group, text string) *schema.Body {
	data, _ := (&wildfire.MessageContent{Type: textType, SearchableContent: text}).MarshalVT()
	return &schema.Body{
		Mid: wildfiretest.NewMid(began.Add(time.Duration(n)*time.Second), 0, 0), Version: 1, ConvType: wildfire.Group, ConvTarget: group,
		Sender: "alice", ContentType: textType, Data: data, SearchableKey: text,
	}
}

// write merges what it stores, because a small batch gets its indexes then.
func write(t testing.TB, r *auditor.Reader, bodies ...*schema.Body) {
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: bodies}))
	require.NoError(t, r.Archive.Exec(t.Context(), "OPTIMIZE TABLE bodies FINAL"))
}

func paged(t *testing.T, r *auditor.Reader, search auditor.Search) (mids []int64) {
	for {
		page, err := r.Search(t.Context(), search)
		require.NoError(t, err)
		require.True(t, len(page.Messages) > 0 || search.Cursor == 0, "only a first page may be empty")
		for _, m := range page.Messages {
			mids = append(mids, m.Mid)
		}
		if search.Cursor = page.Next; page.Next == 0 {
			return mids
		}
	}
}

func walked(t *testing.T, r *auditor.Reader, q auditor.Query) (messages []*auditor.Message) {
	selection, err := r.Select(t.Context(), q)
	require.NoError(t, err)
	require.NoError(t, selection.Walk(t.Context(), nil, func(_ auditor.Key, m *auditor.Message) error {
		messages = append(messages, m)
		return nil
	}))
	return messages
}

// Each rare character is in few granules, so an index that lost a token would lose a hit.
func TestSearchEqualsAScanOfFoldedText(t *testing.T) {
	t.Parallel()
	r, random := newReader(t), rand.New(rand.NewPCG(1, 2))
	rare := []string{"%", "_", `\`, `\%`, "'", "?", "$1", "\x00", "\n", " ", "Ａ", "ß", "SS", "é", "e\u0301", "海", "豚", "😀", "İ", ".*", "--", "\x1f", "樞", "枢", "1", "-2"}
	var bodies []*schema.Body
	var phrases []string
	for n := range 6000 {
		text := fmt.Sprint("filler ", n%7)
		if n%120 == 0 {
			parts := make([]string, 1+random.IntN(4))
			for i := range parts {
				parts[i] = rare[random.IntN(len(rare))]
			}
			text, phrases = strings.Join(parts, ""), append(phrases, strings.Join(parts[random.IntN(len(parts)):], ""))
		}
		bodies = append(bodies, body(n, fmt.Sprint("g", n%13), text))
	}
	write(t, r, bodies...)
	for i, phrase := range slices.Concat(rare, phrases, []string{"LER 3", "filler", "absent"}) {
		if strings.TrimSpace(phrase) == "" {
			continue
		}
		var want []int64
		for _, b := range bodies {
			if match.Phrase(phrase).Matches(b.SearchableKey) {
				want = append(want, b.Mid)
			}
		}
		search := auditor.Search{Query: auditor.Query{Words: phrase}, Limit: min(len(want)/2+1, auditor.MaxLimit), OldestFirst: i%2 == 0}
		if !search.OldestFirst {
			slices.Reverse(want)
		}
		require.Equal(t, want, paged(t, r, search), "%q", phrase)
	}
	require.Len(t, walked(t, r, auditor.Query{}), len(bodies))
}

// counting adds up the rows that ClickHouse reads under a context.
func counting(ctx context.Context, rows *atomic.Uint64) context.Context {
	return clickhouse.Context(ctx, clickhouse.WithProgress(func(p *clickhouse.Progress) { rows.Add(p.Rows) }))
}

func TestARareWordReadsFewRows(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	bodies := make([]*schema.Body, 60_000)
	for n := range bodies {
		bodies[n] = body(n, fmt.Sprint("g", n%50), fmt.Sprint("明天开会 see you at ", n%24))
	}
	bodies[777] = body(777, "g1", "海豚 Zebrafish")
	write(t, r, bodies...)
	for _, words := range []string{"豚", "海豚", "ze", "ZEBRAFISH"} {
		var rows atomic.Uint64
		page, err := r.Search(counting(t.Context(), &rows), auditor.Search{Query: auditor.Query{Words: words}})
		require.NoError(t, err)
		require.Len(t, page.Messages, 1)
		require.Positive(t, rows.Load())
		require.Less(t, rows.Load(), uint64(len(bodies)/10), words)
	}
}

func TestVersionsWithNoConversationJoinTheirMessage(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	edit, deletion := body(1, "", "second draft"), &schema.Body{Mid: body(2, "", "").Mid, Version: 2, DeletedAt: 1}
	edit.Version = 2
	onlyDeleted := &schema.Body{Mid: body(4, "", "").Mid, Version: 2, DeletedAt: 1}
	write(t, r, body(1, "g", "first draft"), edit, body(2, "g", "gone"), deletion, body(3, "", "stray"), onlyDeleted)

	for words, want := range map[string]int{"": 3, "draft": 1, "first": 1, "second": 1, "stray": 1} {
		require.Len(t, walked(t, r, auditor.Query{Words: words}), want, words)
		require.Len(t, paged(t, r, auditor.Search{Query: auditor.Query{Words: words}, Limit: 1}), want, words)
	}
	edited := walked(t, r, auditor.Query{Words: "second"})[0]
	require.Equal(t, []string{"group g", "second draft", "first draft"}, []string{edited.Where, edited.Text, edited.Earlier[0].Text})
	require.True(t, walked(t, r, auditor.Query{Words: "gone"})[0].Hidden)
}

func TestRemovedMessagesShowNowhereBeforeTheSweep(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	batch := new(schema.Batch)
	for n := range 200 {
		b := body(n, "g", "hello")
		if n%100 == 0 {
			b.Sender = "bob"
		}
		batch.Bodies = append(batch.Bodies, b)
		for _, user := range []string{"alice", "bob"} {
			batch.Deliveries = append(batch.Deliveries, &schema.Delivery{Mid: b.Mid, Version: 1, ConvType: wildfire.Group, ConvTarget: "g", ShownTarget: "g", User: user})
		}
	}
	require.NoError(t, r.Archive.Write(t.Context(), batch))
	require.Len(t, walked(t, r, auditor.Query{User: "alice", Direction: auditor.Received}), 2)

	now := time.Now().UnixMilli()
	require.NoError(t, r.Archive.Record(t.Context(), &schema.Decision{Id: "1", Kind: schema.Decision_ERASE, User: "alice", At: now, Until: now}))
	kept := []int64{batch.Bodies[100].Mid, batch.Bodies[0].Mid}
	require.Equal(t, kept, paged(t, r, auditor.Search{Query: auditor.Query{Words: "hello"}, Limit: 1}))
	require.Len(t, walked(t, r, auditor.Query{User: "bob"}), 2)
	require.Empty(t, walked(t, r, auditor.Query{User: "alice"}))
	around, err := r.Around(t.Context(), auditor.Around{ConvType: wildfire.Group, ConvTarget: "g", Mid: auditor.Mid(batch.Bodies[50].Mid)})
	require.NoError(t, err)
	require.Len(t, around.Messages, 2)
}

// A person's timeline decides how far each query looks, so what they sent must be found around and between its rows.
func TestAPersonsPagesHoldAllThatTheySentOrReceived(t *testing.T) {
	t.Parallel()
	t.Run("server", func(t *testing.T) { pagePerson(t, newReader(t)) })
	t.Run("cluster", func(t *testing.T) { pagePerson(t, readerOf(t, testenv.PrivateCluster(t)[0].URL()+"?cluster=pair")) })
}

func pagePerson(t *testing.T, r *auditor.Reader) {
	random := rand.New(rand.NewPCG(3, 4))
	batch, want := new(schema.Batch), map[string][]int64{}
	for n := range 400 {
		b := body(n, fmt.Sprint("g", n%5), "hello")
		received, bodyLost := n > 40 && n < 360 && random.IntN(2) == 0, n > 150 && n < 250
		if random.IntN(8) == 0 {
			b.Sender = "bob"
		}
		if received {
			batch.Deliveries = append(batch.Deliveries, &schema.Delivery{
				Mid: b.Mid, Version: 1, ConvType: wildfire.Group, ConvTarget: b.ConvTarget, ShownTarget: b.ConvTarget, User: "bob",
			})
		}
		if bodyLost {
			continue
		}
		batch.Bodies = append(batch.Bodies, b)
		sent := b.Sender == "bob"
		for direction, counts := range map[string]bool{"": sent || received, auditor.Sent: sent, auditor.Received: received && !sent} {
			if counts {
				want[direction] = append(want[direction], b.Mid)
			}
		}
	}
	require.NoError(t, r.Archive.Write(t.Context(), batch))
	for direction, mids := range want {
		search := auditor.Search{Query: auditor.Query{User: "bob", Direction: strings.ToUpper(direction)}, Limit: 15, OldestFirst: true}
		require.Equal(t, mids, paged(t, r, search), direction)
		require.Len(t, walked(t, r, search.Query), len(mids), direction)
		search.OldestFirst, search.Words = false, map[string]string{auditor.Sent: "hello"}[direction]
		slices.Reverse(mids)
		require.Equal(t, mids, paged(t, r, search), direction)
	}
	page, err := r.Search(t.Context(), auditor.Search{Query: auditor.Query{User: "Bob"}})
	require.NoError(t, err)
	require.Empty(t, page.Messages)
	require.Contains(t, page.Notes[0], "check the spelling")
}

func TestAWalkObeysAnErasureMadeWhileItReadsAhead(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	// Their size, and not their number, makes these several batches.
	bodies := make([]*schema.Body, 80)
	for n := range bodies {
		bodies[n] = body(n, "g", "hello")
		bodies[n].Data = slices.Repeat([]byte{byte(n)}, 256<<10)
	}
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: bodies}))
	all := walked(t, r, auditor.Query{})
	require.Len(t, all, len(bodies))
	require.True(t, slices.IsSortedFunc(all, func(a, b *auditor.Message) int { return cmp.Compare(a.Mid, b.Mid) }))

	selection, err := r.Select(t.Context(), auditor.Query{})
	require.NoError(t, err)
	visited := 0
	require.NoError(t, selection.Walk(t.Context(), nil, func(auditor.Key, *auditor.Message) error {
		if visited++; visited > 1 {
			return nil
		}
		now := time.Now().UnixMilli()
		return r.Archive.Record(t.Context(), &schema.Decision{Id: "1", Kind: schema.Decision_ERASE, User: "alice", At: now, Until: now})
	}))
	require.Equal(t, (16<<20)/(256<<10+len("hello")), visited, "only the batch in hand")
}

func TestWrongQueriesAreRefused(t *testing.T) {
	for want, q := range map[string]auditor.Query{
		"words is blank": {Words: " "}, "at most 256": {User: strings.Repeat("长", 257)}, "UTF-8": {Words: "\xff"},
		"needs a user": {Direction: auditor.Sent}, "sent or received": {User: "a", Direction: "both"},
		"not several": {Name: conversation.Name{Group: "g", Channel: "c"}}, "two users": {Name: conversation.Name{Chat: "alice"}}, "the next day": {From: began, To: began},
		"query is blank": {Terms: " "}, "not closed": {Terms: `"a`}, "sender is blank": {Sender: " "}, "image link": {Kind: "image,photo"},
		"year 10000": {To: time.Date(9999, 12, 31, 23, 0, 0, 0, time.FixedZone("", -2*60*60))},
	} {
		var refusal *fault.Refusal
		require.ErrorAs(t, q.Check(), &refusal)
		require.ErrorContains(t, refusal, want)
	}
}
