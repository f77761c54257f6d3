package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/internal/people"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
	"wfarchive/schema/wildfire"
)

const (
	auditorsToken, operatorsToken = "token-of-carol-0123", "token-of-oscar-0123"
	hostileText                   = "=cmd|<script>alert(1)</script>\x1b[2J <img src=x> 合同"
)

// inquiry is a site with one message of each kind, and an auditor.
type inquiry struct {
	*site
	node rig.Node
	spec *openapi3.T
	mids map[string]int64
}

func newInquiry(t *testing.T, sourceURL string, options sim.Options) *inquiry {
	s := newSite(t, sourceURL, options, "STREAM_URL", "", "REDIS_URL", "", "ADMIN_TOKENS", "carol:auditor:"+auditorsToken+",oscar:operator:"+operatorsToken)
	q, ctx, yesterday := &inquiry{site: s, mids: map[string]int64{}}, t.Context(), time.Now().Add(-24*time.Hour)
	send := func(name, text string, m sim.Message) {
		m.Text = text
		q.mids[name] = s.send(m)
	}
	s.sim.SetGroup("team", sim.Group{})
	s.sim.SetGroup("all", sim.Group{Super: true})
	s.sim.Join("team", yesterday, "alice", "dave")
	s.sim.Join("all", yesterday, "alice", "dave")
	s.sim.Join("all", yesterday.Add(2*time.Hour), "bob")
	chat := sim.Message{From: "alice", Target: "bob"}
	send("early", "合同 before bob joined", sim.Message{From: "dave", Type: wildfire.Group, Target: "all", At: yesterday.Add(time.Hour)})
	send("expired", "合同 for a second", sim.Message{From: "bob", Target: "alice", At: yesterday.Add(3 * time.Hour), Content: sim.Content{Expire: time.Second}})
	for _, name := range []string{"edited", "recalled", "hidden", "cleared"} {
		send(name, "ＤＲＡＦＴ 合同 "+name, chat)
	}
	send("multicast", "合同 to many", sim.Message{From: "alice", To: []string{"bob", "erin"}})
	send("group", hostileText, sim.Message{From: "dave", Type: wildfire.Group, Target: "team", Line: 3})
	send("super", "合同 for all", sim.Message{From: "dave", Type: wildfire.Group, Target: "all"})
	send("directed", "合同 for alice", sim.Message{From: "dave", Type: wildfire.Group, Target: "all", To: []string{"alice"}})
	send("room", "合同 in a room", sim.Message{From: "erin", Type: wildfire.Chatroom, Target: "lobby"})
	q.node = s.start("run")
	s.awaitCaughtUp()
	require.NoError(t, s.sim.Edit(ctx, q.mids["edited"], sim.Content{Text: "final"}, sim.Change{}))
	require.NoError(t, s.sim.Recall(ctx, q.mids["recalled"], sim.Change{}))
	require.NoError(t, s.sim.DeleteBody(ctx, q.mids["hidden"]))
	require.NoError(t, s.sim.DeleteForUser(ctx, "bob", q.mids["cleared"]))
	s.awaitJudged()

	description, err := q.node.Get(ctx, "/api/openapi-audit.json", "")
	require.NoError(t, err)
	q.spec, err = openapi3.NewLoader().LoadFromData(description)
	require.NoError(t, err)
	require.NoError(t, q.spec.Validate(ctx))
	return q
}

// audited returns the data of a reply that fits the OpenAPI description.
func audited[Data any](q *inquiry, path, body string) Data {
	q.t.Helper()
	status, reply := q.post(q.node, path, auditorsToken, body)
	require.Equal(q.t, http.StatusOK, status, "%s", reply)
	var whole any
	var envelope struct{ Data Data }
	require.NoError(q.t, json.Unmarshal(reply, &whole))
	require.NoError(q.t, q.spec.Paths.Find(path).Post.Responses.Status(status).Value.Content["application/json"].Schema.Value.VisitJSON(whole))
	require.NoError(q.t, json.Unmarshal(reply, &envelope))
	return envelope.Data
}

func (q *inquiry) names(messages []*auditor.Message) string {
	var names []string
	for _, m := range messages {
		for name, mid := range q.mids {
			if mid == m.Mid {
				names = append(names, name)
			}
		}
	}
	require.Len(q.t, names, len(messages))
	return strings.Join(names, " ")
}

// search pages through a query, oldest first.
func (q *inquiry) search(fields string) (messages []*auditor.Message) {
	q.t.Helper()
	for cursor := auditor.Mid(0); ; {
		page := audited[auditor.Page](q, "/api/audit/search", fmt.Sprintf(`{%s, "oldestFirst": true, "limit": 6, "cursor": "%d"}`, fields, cursor))
		if messages, cursor = append(messages, page.Messages...), page.Next; cursor == 0 {
			return messages
		}
	}
}

func (q *inquiry) lines(text string) (messages []*auditor.Message) {
	for line := range strings.Lines(text) {
		messages = append(messages, new(auditor.Message))
		require.NoError(q.t, json.Unmarshal([]byte(line), messages[len(messages)-1]))
	}
	return messages
}

// exported checks an export against its manifest, and returns its one file.
func (q *inquiry) exported(files fs.FS, messages int) string {
	q.t.Helper()
	var manifest export.Manifest
	text, err := fs.ReadFile(files, export.ManifestName)
	require.NoError(q.t, err)
	require.NoError(q.t, json.Unmarshal(text, &manifest))
	require.EqualValues(q.t, messages, manifest.Messages)
	entries, _ := fs.ReadDir(files, ".")
	require.Len(q.t, entries, 3, "the messages, the manifest and its signature")
	for _, entry := range entries {
		info, _ := entry.Info()
		require.Equal(q.t, fs.FileMode(0o600), info.Mode())
	}
	text, err = fs.ReadFile(files, manifest.Files[0].Name)
	require.NoError(q.t, err)
	require.Equal(q.t, manifest.Files[0].SHA256, fmt.Sprintf("%x", sha256.Sum256(text)))
	return string(text)
}

const inChat = "expired edited recalled hidden cleared multicast"

func TestAuditorSearch(t *testing.T) {
	t.Parallel()
	bothSources(t, func(t *testing.T, sourceURL string, options sim.Options) {
		// A bare body does not name the recipient of a directed message.
		options.Mongo.BareBodies = false
		q := newInquiry(t, sourceURL, options)
		hourAgo := time.Now().Add(-time.Hour).Format(time.RFC3339)
		for fields, want := range map[string]string{
			`"words": "合同"`:                             "early " + inChat + " group super directed room",
			`"words": "draft"`:                          "edited recalled hidden cleared",
			`"query": "合同 draft -hidden"`:               "edited recalled cleared",
			`"kind": "text", "sender": "erin"`:          "room",
			`"words": "%"`:                              "",
			`"user": "bob"`:                             inChat + " super",
			`"user": "bob", "direction": "sent"`:        "expired",
			`"user": "alice", "direction": "received"`:  "early expired group super directed",
			`"chat": "bob,alice"`:                       inChat,
			`"group": "team"`:                           "group",
			`"chatroom": "lobby"`:                       "room",
			`"to": "` + hourAgo + `"`:                   "early expired",
			`"group": "all", "from": "` + hourAgo + `"`: "super directed",
		} {
			require.Equal(t, want, q.names(q.search(fields)), fields)
		}
		require.Equal(t, 4, audited[auditor.Counts](q, "/api/audit/count", `{"query": "draft", "timeZone": "Asia/Shanghai"}`).Total)
		require.Empty(t, audited[auditor.Watched](q, "/api/audit/watched", "{}").Words)
		require.Contains(t, q.run(0, "search", "合同", "draft", "-hidden", "--count").Stdout, "3 in all")
		var marks []string
		chat := q.search(`"chat": "alice,bob"`)
		for _, m := range chat {
			marks = append(marks, strings.Join(m.Marks, "+"))
		}
		require.Equal(t, []string{"expired", "edited", "recalled", "hidden", "hidden for bob"}, marks[:5])
		require.Equal(t, []string{"final", "ＤＲＡＦＴ 合同 edited", "ＤＲＡＦＴ 合同 recalled"}, []string{chat[1].Text, chat[1].Earlier[0].Text, chat[2].Earlier[0].Text})
		for _, changed := range chat[1:3] {
			require.Greater(t, changed.EditedAt, changed.MessageDt)
			require.Empty(t, changed.Earlier[0].EditedAt)
		}

		around := audited[auditor.Surroundings](q, "/api/audit/context", fmt.Sprintf(`{"convType": 0, "convTarget": "alice|bob", "mid": "%d", "count": 2}`, q.mids["recalled"]))
		require.Equal(t, "expired edited recalled hidden cleared", q.names(around.Messages))
		require.True(t, around.MoreAfter && !around.MoreBefore)

		conversations := audited[auditor.ConversationPage](q, "/api/audit/conversations", `{"user": "bob"}`).Conversations
		require.Equal(t, []string{"all", "alice|bob"}, []string{conversations[0].ConvTarget, conversations[1].ConvTarget})
		recipients := audited[auditor.PersonPage](q, "/api/audit/recipients", fmt.Sprintf(`{"mid": "%d"}`, q.mids["multicast"])).People
		require.Equal(t, []string{"bob", "erin"}, []string{recipients[0].ID, recipients[1].ID})
		require.NotEmpty(t, audited[auditor.PersonPage](q, "/api/audit/members", `{"group": "all"}`).People)
		require.Empty(t, audited[people.Found](q, "/api/audit/people", `{"words": "nobody"}`).Candidates)
		nothing := audited[auditor.Page](q, "/api/audit/search", `{"user": "nobody"}`)
		require.Empty(t, nothing.Messages)
		require.Contains(t, nothing.Notes[0], "check the spelling")

		printed := q.run(0, "search", "ALERT(1)", "--context", "1").Stdout
		require.Contains(t, printed, `\x1b[2J`)
		require.Equal(t, "super", q.names(q.lines(q.run(0, "search", "--user", "bob", "--group", "all", "--json").Stdout)))
	})
}

func TestEveryReadIsLoggedOrRefused(t *testing.T) {
	t.Parallel()
	q := newInquiry(t, testenv.MySQL(t), sim.Options{})
	for _, path := range []string{"/api/audit/search", "/api/audit/context", "/api/audit/export", "/api/audit/log"} {
		status, _ := q.post(q.node, path, operatorsToken, "{}")
		require.Equal(t, http.StatusForbidden, status)
		status, reply := q.post(q.node, path, auditorsToken, `{"usr": "bob"}`)
		require.Equal(t, http.StatusBadRequest, status, "%s", reply)
	}
	q.search(`"words": "for a second", "query": "for a second", "user": "bob"`)
	q.run(0, "search", "--chat", "alice,bob")
	entries := audited[auditlog.Page](q, "/api/audit/log", `{"limit": 3}`).Entries
	require.Equal(t, []string{"POST /api/audit/log", "wfarchive search", "POST /api/audit/search"}, []string{entries[0].Action, entries[1].Action, entries[2].Action})
	printed := q.run(0, "audit-log", "--actor", "carol").Stdout
	require.Contains(t, printed, `"user":"bob"`)
	require.NotContains(t, printed, "wfarchive search")
	require.NotContains(t, printed+q.node.Log(), "for a second")

	q.exec("DROP TABLE audit_log")
	status, _ := q.post(q.node, "/api/audit/search", auditorsToken, "{}")
	require.Equal(t, http.StatusServiceUnavailable, status)
	out := filepath.Join(t.TempDir(), "out")
	require.Contains(t, q.run(2, "export", "--out", out).Stderr, "the audit log cannot be written")
	require.NoDirExists(t, out)
}

func TestExport(t *testing.T) {
	t.Parallel()
	q := newInquiry(t, testenv.MySQL(t), sim.Options{})
	run := func(messages int, flags ...string) string {
		out := filepath.Join(t.TempDir(), "case", "7")
		q.run(0, append([]string{"export", "--out", out}, flags...)...)
		require.Contains(t, q.run(2, "export", "--out", out).Stderr, "overwrites nothing")
		return q.exported(os.DirFS(out), messages)
	}
	lines := run(7, "--user", "bob")
	require.ElementsMatch(t, q.search(`"user": "bob"`), q.lines(lines))

	table, hasMark := strings.CutPrefix(run(len(q.mids), "--format", "csv"), "\ufeff")
	require.True(t, hasMark)
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	require.NoError(t, err)
	require.Len(t, rows, 1+len(q.mids)+2, "the edit and the recall each add a row")
	require.True(t, slices.ContainsFunc(rows, func(row []string) bool {
		return row[0] == "'"+strconv.FormatInt(q.mids["group"], 10) && row[9] == "'"+hostileText
	}))

	page := run(1, "--format", "html", "--group", "team", "--from", "1h")
	require.Contains(t, page, "&lt;script&gt;alert(1)")
	require.NotRegexp(t, `<(script|img|a|link)\b`, page)
	require.Contains(t, page, "<dd>"+auditlog.SystemActor()+"</dd>")
	// Clocks there went from the end of November 3 straight to one o'clock.
	page = run(len(q.mids), "--format", "html", "--from", "2018-11-04", "--time-zone", "America/Sao_Paulo")
	require.Contains(t, page, "From 2018-11-04 01:00:00 UTC-02:00")
	require.Contains(t, q.run(0, "export", "--user", "bob", "--count").Stdout, "would hold 7 messages")
	require.EqualValues(t, 7, audited[auditor.Size](q, "/api/audit/export/count", `{"user": "bob", "timeZone": "Asia/Shanghai"}`).Messages)

	status, reply := q.post(q.node, "/api/audit/export", auditorsToken, `{"user": "bob"}`)
	require.Equal(t, http.StatusOK, status)
	zipped, err := zip.NewReader(bytes.NewReader(reply), int64(len(reply)))
	require.NoError(t, err)
	require.Equal(t, lines, q.exported(zipped, 7))
	manifest, err := fs.ReadFile(zipped, export.ManifestName)
	require.NoError(t, err)
	require.Contains(t, string(manifest), `"by": "carol"`)
}

func TestWatchWords(t *testing.T) {
	t.Parallel()
	list := filepath.Join(t.TempDir(), "words.txt")
	require.NoError(t, os.WriteFile(list, []byte("\ufeffBribe\r\n\r\n# gifts\r\n回扣\r\n"), 0o600))
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "", "REDIS_URL", "")
	q := &inquiry{site: s, mids: map[string]int64{}}
	await := func(want string) {
		s.awaitCount(uint64(len(strings.Fields(want))), "SELECT uniqExact(mid) FROM watch_flags")
		require.Equal(t, want, q.names(q.lines(s.run(0, "flags", "--json", "--oldest-first").Stdout)))
	}
	require.Contains(t, s.run(2, "query", "--listen", "127.0.0.1:0", "--watch-words", list+".absent").Stderr, "watch_words")

	q.mids["copied"] = s.say("alice", "bob", "一点回扣")
	q.mids["edited"] = s.say("alice", "bob", "# gifts")
	plain := s.start("run")
	reader := s.start("query", "--watch-words", list)
	require.Contains(t, s.awaitTroubles(reader, fault.JobFailing)[0].Message, "give that setting to every sink")
	require.NoError(t, plain.Stop())
	var heard atomic.Bool
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { heard.Store(true) }))
	defer webhook.Close()
	watcher := s.start("run", "--watch-words", list, "--watch-webhook", webhook.URL)
	await("copied")
	s.awaitTroubles(reader)
	q.mids["late"] = s.send(sim.Message{From: "bob", Target: "alice", At: time.Now().AddDate(-1, 0, 0), Content: sim.Content{Text: "ＢＲＩＢＥＳ"}})
	require.NoError(t, s.sim.Edit(t.Context(), q.mids["edited"], sim.Content{Text: "a bribe"}, sim.Change{}))
	await("late copied edited")
	require.Eventually(t, heard.Load, time.Minute, 50*time.Millisecond)

	require.NoError(t, watcher.Stop())
	q.mids["unwatched"] = s.say("dave", "bob", "bribe, or 回扣")
	require.NoError(t, plain.Restart(t.Context()))
	s.awaitCaughtUp()
	require.NoError(t, plain.Stop())
	require.NoError(t, watcher.Restart(t.Context()))
	await("late copied edited unwatched")

	s.run(0, "erase", "--user", "alice", "--yes")
	require.Equal(t, "late unwatched", q.names(q.lines(s.run(0, "flags", "--json", "--oldest-first").Stdout)))

	require.NoError(t, os.WriteFile(list, []byte("迴扣"), 0o600))
	s.awaitCount(0, "SELECT count() FROM watch_flags WHERE word != '迴扣'")
	s.awaitCount(1, fmt.Sprint("SELECT uniqExact(mid) FROM watch_flags WHERE mid = ", q.mids["unwatched"]))
}
