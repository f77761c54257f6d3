package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

const markupText = `<img src=x onerror="document.title=1">`

// operating is an operator at the console.
type operating struct {
	*browser
	node rig.Node
}

func TestAnOperatorRunsTheArchiveFromTheConsole(t *testing.T) {
	t.Parallel()
	const operatorToken, auditorToken = "token-of-an-operator-0123", "token-of-an-auditor-0123"
	source := testenv.MySQL(t)
	s := newSite(t, source, withDirectory(t, source, sim.Options{}), "STREAM_URL", "", "PURGE_URL", source, "BACKUP_URL", "file://"+t.TempDir(),
		"ADMIN_TOKENS", "olga:operator:"+operatorToken+",ann:auditor:"+auditorToken)
	for _, user := range []string{"alice", "bob", "carol", "dave"} {
		s.sayAt(user, "erin", "old", 400)
	}
	s.sayAt("alice", "bob", "purged by us", 200)
	recent := s.sayAt("alice", "bob", "recent", 10)
	s.sayAt("carol", "bob", "erased", 10)
	s.sim.SetName("alice", "张伟")
	s.sim.SetName("carol", markupText)
	require.NoError(t, s.sim.SyncDirectory(t.Context()))
	node := s.start("run")
	s.awaitCaughtUp()
	for token, status := range map[string]int{"": http.StatusUnauthorized, auditorToken: http.StatusForbidden} {
		got, _ := s.post(node, "/api/admin/tasks/verify", token, "{}")
		require.Equal(t, status, got)
	}

	o := operating{s.browse(node), node}
	o.signIn(operatorToken)
	o.await("#verdict", "up to date")
	o.await("#disk", `Free\s+\d`)
	o.repairs(recent)
	o.answersASuspectedPurge()
	o.purgesTheSource()
	o.holdsAndErases()
	o.clearsDeadLetters()
	o.fitsAPhone("home", "pipeline", "purge", "retention", "dead-letters", "ledger")
	o.click("#sign-out")
	o.signIn(adminToken)
	o.readsTheAuditLog()

	o.visit("home")
	o.await("#verdict", "Sink needs attention")
	require.NoError(t, node.Stop())
	o.await("#outage", "does not answer")
	o.await(".stale", "Verify")
}

func (o operating) visit(screen string) {
	o.t.Helper()
	o.evaluate(fmt.Sprintf("location.hash = %q", screen))
	o.do(chromedp.WaitReady(chromedp.CSS(fmt.Sprintf(`nav a[href="#%s"][aria-current]`, screen))))
}

// press waits for a button that can be pressed. It finds and clicks in one step, since a refresh may replace it.
func (o operating) press(selector string) {
	o.t.Helper()
	o.eventually(func() error {
		if o.evaluate(fmt.Sprintf(`(b => !b || b.click())(document.querySelector(%q))`, selector+":enabled")) == "true" {
			return fmt.Errorf("%s cannot be pressed: %s", selector, o.evaluate("document.body.innerText"))
		}
		return nil
	})
}

// confirm sends a dialog's form, which must not go before what it asks for is given.
func (o operating) confirm(give func()) {
	o.t.Helper()
	o.do(chromedp.WaitReady(chromedp.CSS("dialog button.danger")))
	require.Equal(o.t, "false", o.evaluate(`document.querySelector("dialog form").checkValidity()`))
	give()
	o.press("dialog button.danger")
}

func (o operating) consent() { o.press("dialog .consent") }

func (o operating) choose(box, words, offered string) {
	o.t.Helper()
	o.fill(box, words)
	o.await(box+"-options", offered)
	o.click(box + "-options [role=option]")
}

func (o operating) repairs(mid int64) {
	o.press("#task-backup .start")
	o.await("#task-backup", `(?s)Backed up \d.*Started by olga`)
	o.exec(fmt.Sprintf("ALTER TABLE timelines DELETE WHERE mid = %d SETTINGS mutations_sync = 2", mid))
	o.press("#task-check .start")
	o.await("#task-check", "[1-9] missing")
	o.press("#task-check .listed")
	o.await("dialog", fmt.Sprint(mid))
	o.press("dialog header button")

	o.press("#language")
	o.await("#verdict", "ClickHouse 需要处理")
	o.await("#troubles", "与封存记录不符")
	require.NotRegexp(o.t, "[a-z]+ [a-z]+ [a-z]+", o.evaluate(`document.querySelector("main").innerText`), "no English is left")
	o.screenshot("trouble")
	o.press("#language")
	o.press("#troubles button")
	o.await("#task-check", "; 0 left to repair")
	o.await(".card:has(#check)", "as sealed")

	o.exec(fmt.Sprintf("ALTER TABLE timelines DELETE WHERE mid = %d SETTINGS mutations_sync = 2", mid))
	o.press("#task-verify .start")
	o.await("#task-verify", "2 missing, 0 different, 0 repaired")
	o.await("#releasable", "while the archive has a failure")
	o.await("#troubles", "2 rows missing")
	o.press("#troubles button")
	o.await("#task-verify", "2 repaired")
	o.await("#verdict", "up to date")
}

func (o operating) answersASuspectedPurge() {
	require.NoError(o.t, o.sim.Purge(o.t.Context(), sim.Purge{Before: daysAgo(300), Limit: 1}))
	o.awaitJudged()
	o.await("#suspects", "Were the 12 rows .* a purge")
	o.awaitTexts(o.node, "dave", "erin")
	o.press("#suspects .accept")
	o.await("#suspects", "Users see these messages again")
	o.await("#verdict", "up to date")
	o.awaitTexts(o.node, "dave", "erin", "old")
}

func (o operating) purgesTheSource() {
	o.visit("purge")
	o.await("#deletes", "Confirmed as a purge")
	o.await("#task-purge", "See the preview first")
	o.press("#task-purge-preview .start")
	o.await("#task-purge-preview", `\b3\s+rows would go`)
	o.press("#task-purge .start")
	o.confirm(o.consent)
	o.await("#task-purge", "Purged 3 rows")
	o.awaitJudged()
	o.awaitTexts(o.node, "bob", "alice", "recent", "purged by us")
	o.visit("home")
	o.await("#releasable", "Before ")
	o.screenshot("overview")
}

func (o operating) holdsAndErases() {
	o.visit("retention")
	o.press("#holds .add")
	o.choose("#subject", "zhangwei", "张伟")
	o.fill("#reason", markupText)
	o.press("dialog button.primary")
	o.await("dialog h3", "张伟.*alice")
	require.Contains(o.t, o.run(0, "hold", "list").Stdout, "No hold")
	o.press("dialog button.primary")
	o.await("#holds table", "(?s)张伟.*"+regexp.QuoteMeta(markupText)+".*olga")

	o.press("#periods .add")
	o.fill("#count", "1")
	o.press("dialog button.primary")
	o.await("#preview", `^3\s+messages would be removed`)
	o.confirm(o.consent)
	o.await("#periods table", `All conversations\s+1 year`)

	o.press("#erasures .add")
	o.choose("#subject", "carol", "onerror")
	o.press("dialog button.primary")
	o.await("#preview", `^1\s+messages would be removed`)
	o.confirm(func() { o.fill("#retyped", "carol") })
	o.await("#erasures table", "carol")
	o.awaitTexts(o.node, "bob", "carol")

	o.press("#holds td button")
	o.press("dialog button.primary")
	o.await("#preview", `^1\s+messages would be removed`)
	o.confirm(o.consent)
	o.await("#holds", "No hold is in force")

	o.visit("ledger")
	o.await("#decisions", "(?s)Hold lifted.*Erasure.*Period set.*Hold placed.*张伟.*Released for purging[^\n]*olga.*Confirmed as a purge")
	o.await("#seals", "[0-9a-f]{64}")
	o.press("#decisions td button")
	o.press("dialog button.primary")
	o.await("#decisions", "Revoked")
}

func (o operating) clearsDeadLetters() {
	o.visit("dead-letters")
	o.await("#letters", "no dead letters")
	store, err := archive.Connect(o.Settings["CLICKHOUSE_URL"])
	require.NoError(o.t, err)
	defer store.Close()
	mid := schema.FirstMid(time.Now())
	storable, err := (&schema.Batch{Format: schema.Format, Bodies: []*schema.Body{{Mid: mid, Version: 1, Sender: "alice"}}}).MarshalVT()
	require.NoError(o.t, err)
	letters := []archive.DeadLetter{{ID: "a/0/7", Value: storable, Error: "refused by an older version"}}
	for i := range 40 {
		letters = append(letters, archive.DeadLetter{ID: fmt.Sprint("b/0/", 10+i), Key: "private key", Value: []byte("private text"), Error: markupText})
	}
	require.NoError(o.t, store.AddDeadLetters(o.t.Context(), letters))
	o.await("#letters", regexp.QuoteMeta(markupText))
	listed, err := o.node.Get(o.t.Context(), "/api/admin/dead-letters", adminToken)
	require.NoError(o.t, err)
	require.NotRegexp(o.t, `private|"key"|"value"`, string(listed))

	o.press("#letters .retry-one")
	o.await("#outcome", "1 stored, 0 still")
	o.awaitCount(1, "SELECT count() FROM bodies WHERE mid = ?", mid)
	o.evaluate(`document.querySelector("#letters tr:last-child .drop").scrollIntoView()`)
	o.press("#letters tr:last-child .retry-one")
	o.await("#outcome", "0 stored, 1 still")
	require.Equal(o.t, "true", o.evaluate(`document.querySelector("main").scrollTop > 0 && document.querySelector("#outcome").getBoundingClientRect().top >= 0`))
	o.press("#letters tr:last-child .drop")
	o.confirm(o.consent)
	o.await("#letters", "39 of 39")
}

func (o operating) fitsAPhone(screens ...string) {
	o.do(chromedp.EmulateViewport(390, 800))
	for _, screen := range screens {
		o.visit(screen)
		o.eventually(func() error {
			if o.evaluate(`(main => !main.querySelector(".loading") && main.scrollWidth <= main.clientWidth)(document.querySelector("main"))`) != "true" {
				return fmt.Errorf("%s is loading, or is wider than the phone", screen)
			}
			return nil
		})
		o.screenshot(screen + "-phone")
	}
	o.do(chromedp.EmulateViewport(1280, 800))
}

func (o operating) readsTheAuditLog() {
	o.run(0, "search", "recent")
	o.visit("audit-log")
	o.await("#entries", `(?s)olga\s+Placed a hold.*张伟.*Preview only: Placed a hold.*olga\s+Purged the source`)
	require.NotRegexp(o.t, `POST /|wfarchive |recent|[{}]`, o.evaluate(`document.querySelector("#entries").innerText`))
	o.fitsAPhone("audit-log")
	o.fill("#log-words", "recent")
	o.press("#log-filter")
	o.await("#entries", `(?s)hash of exactly these words.*Read or searched`)
	require.Equal(o.t, "1", o.evaluate(`document.querySelectorAll("#entries tbody tr").length`))
	o.evaluate(`location.hash = "audit-log?words=other"`)
	o.await("#entries", "No entry here")
	o.evaluate(`location.hash = "audit-log?user=carol&topic=decision&actor=olga"`)
	o.await("#entries", `(?s)Erased a person.*Preview only`)
	require.Equal(o.t, "2", o.evaluate(`document.querySelectorAll("#entries tbody tr").length`))
	o.awaitCount(0, "SELECT count() FROM audit_log WHERE detail LIKE '%recent%'")
}
