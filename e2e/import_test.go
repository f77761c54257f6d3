package e2e

import (
	"database/sql"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/originaltest"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

// pollAsTheOriginal joins each timeline row of the source with its present body.
func pollAsTheOriginal(s *site, into *originaltest.Database) {
	s.t.Helper()
	db := testenv.OpenMySQL(s.t, s.Settings["SOURCE_URL"])
	each := func(query string, visit func(*sql.Rows) error) {
		result, err := db.QueryContext(s.t.Context(), query)
		require.NoError(s.t, err)
		defer result.Close()
		for result.Next() {
			require.NoError(s.t, visit(result))
		}
		require.NoError(s.t, result.Err())
	}
	selects := map[wildfire.TableKind][]string{}
	each("SHOW TABLES", func(result *sql.Rows) error {
		var table string
		err := result.Scan(&table)
		kind := wildfire.KindOf(table)
		selects[kind] = append(selects[kind], "SELECT "+map[wildfire.TableKind]string{
			wildfire.BodyTable:  "_mid, _from, _data, _searchable_key",
			wildfire.UserTable:  "_mid, 0 AS super, _uid, _type, _target, _line, _cont_type",
			wildfire.GroupTable: "_mid, 1, '', 1, _gid, _line, _cont_type",
		}[kind]+" FROM "+table)
		return err
	})
	bodies := map[int64]originaltest.Row{}
	each(strings.Join(selects[wildfire.BodyTable], " UNION ALL "), func(result *sql.Rows) error {
		var r originaltest.Row
		err := result.Scan(&r.Mid, &r.Sender, &r.Data, &r.Key)
		bodies[r.Mid] = r
		return err
	})
	var rows []originaltest.Row
	for _, query := range slices.Concat(selects[wildfire.UserTable], selects[wildfire.GroupTable]) {
		each(query, func(result *sql.Rows) error {
			var r originaltest.Row
			err := result.Scan(&r.Mid, &r.Super, &r.User, &r.Type, &r.Target, &r.Line, &r.ContentType)
			r.Sender, r.Data, r.Key = bodies[r.Mid].Sender, bodies[r.Mid].Data, bodies[r.Mid].Key
			rows = append(rows, r)
			return err
		})
	}
	into.Insert(rows...)
}

func TestAnImportedArchiveAnswersTheApps(t *testing.T) {
	t.Parallel()
	ctx, now := t.Context(), time.Now()
	s := newSite(t, testenv.MySQL(t), sim.Options{XOR: true})
	old := originaltest.New(t, false)
	s.sim.SetGroup("team", sim.Group{})
	s.sim.SetGroup("crowd", sim.Group{Super: true})
	for _, group := range []string{"team", "crowd"} {
		s.sim.Join(group, now.AddDate(-3, 0, 0), "alice", "bob", "carol")
	}
	s.sim.SetChannel("news", "carol", "alice")
	at := now.AddDate(-2, 0, 0)
	send := func(text string, m sim.Message) int64 {
		at = at.Add(time.Minute)
		m.At, m.Text = at, text
		return s.send(m)
	}
	var private, team, crowd, news []int64
	for i := range 25 {
		private = append(private, send("100 percent", sim.Message{From: "bob", Target: "alice", Era: sim.Era(i % 2)}))
		team = append(team, send("hello", sim.Message{From: "carol", Type: wildfire.Group, Target: "team"}))
		crowd = append(crowd, send("hello", sim.Message{From: "carol", Type: wildfire.Group, Target: "crowd"}))
		news = append(news, send("hello", sim.Message{From: "carol", Type: wildfire.Channel, Target: "news", Line: 1}))
	}
	private = append(private, send("项目 is 100% done", sim.Message{From: "alice", Target: "bob"}))
	send("to several", sim.Message{From: "dave", To: []string{"alice", "bob"}})
	send("beep", sim.Message{From: "robot", Target: "bob", InChatWith: "carol"})
	send("another line", sim.Message{From: "carol", Type: wildfire.Channel, Target: "news"})
	recalledEarly := send("regretted", sim.Message{From: "dave", Target: "alice"})

	// The source still holds the rest.
	at = now.AddDate(0, -1, 0)
	send("names no chat", sim.Message{From: "erin", Target: "alice", Era: sim.NoConversation})
	send("for bob alone", sim.Message{From: "carol", Type: wildfire.Group, Target: "crowd", Line: 1, To: []string{"bob"}})
	edited, deleted := send("draft", sim.Message{From: "erin", Target: "alice"}), send("unwanted", sim.Message{From: "erin", Target: "alice"})
	recalledLate := send("regretted", sim.Message{From: "erin", Target: "alice"})
	pollAsTheOriginal(s, old)
	require.NoError(t, s.sim.Recall(ctx, recalledEarly, sim.Change{}))
	pollAsTheOriginal(s, old)
	require.NoError(t, s.sim.Purge(ctx, sim.Purge{Before: now.AddDate(-1, 0, 0)}))

	node := s.start("run")
	s.awaitCaughtUp()
	require.NoError(t, s.sim.Edit(ctx, edited, sim.Content{Text: "final"}, sim.Change{}))
	require.NoError(t, s.sim.DeleteForUser(ctx, "alice", deleted))
	require.NoError(t, s.sim.Recall(ctx, recalledLate, sim.Change{}))
	s.awaitJudged()
	ask := func(request rig.Request) (mids []int64) {
		page, err := node.Fetch(ctx, s.im.AuthCode("alice"), request)
		require.NoError(t, err)
		for _, message := range slices.Backward(page.Messages) {
			mids = append(mids, message.Mid)
		}
		return mids
	}
	scroll := func(kind int32, target string, line int32, limit int, start int64) rig.Request {
		return rig.Request{ConvType: &kind, ConvTarget: target, ConvLine: &line, Limit: limit, StartMid: start}
	}
	require.Empty(t, ask(scroll(0, "bob", 0, 20, 0)))

	said := s.run(0, "import", "archive", "--from", old.URL).Stdout
	require.True(t, containsAll(said, "--share-super-groups", "not in the stream"), said)
	s.eventually(func() error {
		if len(ask(scroll(0, "bob", 0, 20, 0))) == 0 {
			return fmt.Errorf("the cached empty page stays after %q", said)
		}
		return nil
	})
	require.Empty(t, ask(scroll(1, "crowd", 0, 20, 0)))

	s.run(0, "import", "archive", "--from", old.URL, "--share-super-groups")
	s.awaitViews(node)
	for name, c := range map[string]struct {
		request rig.Request
		want    []int64
	}{
		"Android opens a private chat":     {scroll(0, "bob", 0, 20, 0), private[6:]},
		"Android sends the largest int64":  {scroll(0, "bob", 0, 20, math.MaxInt64), private[6:]},
		"Android scrolls a group":          {scroll(1, "team", 0, 20, team[22]), team[2:22]},
		"Android scrolls a super group":    {scroll(1, "crowd", 0, 20, crowd[22]), crowd[2:22]},
		"iOS scrolls past the oldest":      {scroll(1, "team", 0, 10, team[0]), nil},
		"iOS reads one line of a channel":  {scroll(3, "news", 1, 10, 0), news[15:]},
		"Harmony rounds its cursor up":     {scroll(1, "team", 0, 10, team[15]+25), team[6:16]},
		"Harmony rounds its cursor down":   {scroll(1, "team", 0, 10, team[15]-30), team[5:15]},
		"Android searches everywhere":      {rig.Request{Keyword: "项目"}, private[25:]},
		"iOS searches for a percent sign":  {rig.Request{ConvType: new(int32), ConvTarget: "bob", Keyword: "100%"}, private[25:]},
		"nobody finds what was taken back": {rig.Request{Keyword: "regretted"}, nil},
	} {
		require.Equal(t, c.want, ask(c.request), name)
	}
	s.run(0, "verify")
	s.awaitCount(0, "SELECT count() FROM dead_letters")
}

func TestImportedSettingsReachTheOriginalsServers(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), sim.Options{})
	source, err := url.Parse(s.Settings["SOURCE_URL"])
	require.NoError(t, err)
	password, _ := source.User.Password()
	properties, settings := filepath.Join(t.TempDir(), "application.properties"), filepath.Join(t.TempDir(), "wfarchive.yaml")
	require.NoError(t, os.WriteFile(properties, fmt.Appendf(nil,
		"archive.mysql.url=jdbc:mysql://%s%s?useUnicode=true\narchive.mysql.username=%s\narchive.mysql.password=%s\nim.admin-url=%s\nim.secret=%s\n",
		source.Host, source.Path, source.User.Username(), password, s.im.URL, s.im.Secret), 0o600))
	require.NoError(t, os.WriteFile(settings, []byte(s.run(0, "import", "config", properties).Stdout), 0o600))
	s.say("alice", "bob", "hello")
	s.awaitViews(s.with("SOURCE_URL", "", "IM_ADMIN_URL", "", "IM_SECRET", "").start("run", "--config", settings))
}
