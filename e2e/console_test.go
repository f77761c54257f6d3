package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema"
)

var screenshots = flag.String("screenshots", "", "save the console's pages in this `folder`")

// browser is a headless Chromium with the console open.
type browser struct {
	*site
	tab context.Context
}

func (s *site) browse(node rig.Node) *browser {
	s.t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("accept-lang", "en"),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	process, stop := chromedp.NewExecAllocator(context.Background(), options...)
	s.t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(process)
	s.t.Cleanup(closeTab)
	// The first call starts the browser, which lives as long as that call's context.
	require.NoError(s.t, chromedp.Do(tab), "the console's tests need Chromium on PATH")
	b := &browser{s, tab}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(node.URL()))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("#token", token)
	b.click(".sign-in button")
}

func (b *browser) evaluate(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return value
}

// await waits until an element's text matches a pattern.
func (b *browser) await(selector, pattern string) {
	b.t.Helper()
	wanted := regexp.MustCompile(pattern)
	b.eventually(func() error {
		if text := b.evaluate(fmt.Sprintf("document.querySelector(%q)?.innerText", selector)); !wanted.MatchString(text) {
			return fmt.Errorf("%s does not match %s: %s", selector, pattern, b.evaluate("document.body.innerText"))
		}
		return nil
	})
}

// screenshot saves the page in both colour schemes, if the flag asks for it.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(b.t, err)
		picture, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
	}
}

func TestConsole(t *testing.T) {
	t.Parallel()
	const auditorToken, markup = "token-of-an-auditor-0123", `<img src=x onerror="document.title=1">`
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "", "ADMIN_TOKENS", "ann:auditor:"+auditorToken)
	s.load(20, 500)
	node := s.start("run")
	b := s.browse(node)

	for token, refusal := range map[string]string{"": "401", auditorToken: "403"} {
		for _, path := range []string{"/api/admin/pipeline", "/api/admin/dead-letters"} {
			_, err := node.Get(t.Context(), path, token)
			require.ErrorContains(t, err, "answered "+refusal)
		}
	}
	b.signIn("口令")
	b.await(".sign-in", "does not know this token")
	b.screenshot("sign-in")
	b.signIn(auditorToken)
	b.await("header", "ann")
	require.NotContains(t, b.evaluate("document.body.innerText"), "Pipeline")
	b.click("#sign-out")
	require.Equal(t, "0", b.evaluate("sessionStorage.length"))

	b.signIn(adminToken)
	b.await("#verdict", "up to date")
	b.await("#ingest", `(?s)active.*Rows\s+[1-9]`)
	b.await("#source", `30 days`)
	b.await("#backfill", "Nothing is left")
	s.run(0, "verify")
	b.await("#verify", `Rows compared\s+[1-9]`)

	b.click("#language")
	b.do(chromedp.Reload())
	b.await("#verdict", "归档已是最新")
	require.Equal(t, "zh-CN", b.evaluate("document.documentElement.lang"))
	require.NotContains(t, b.evaluate("JSON.stringify(localStorage) + document.cookie + location"), adminToken)
	b.await(".pair", `已归档\s+0`)
	b.screenshot("chinese")
	b.do(chromedp.EmulateViewport(390, 800))
	require.Equal(t, "true", b.evaluate("document.documentElement.scrollWidth <= innerWidth"))
	b.screenshot("phone")
	b.do(chromedp.EmulateViewport(1280, 800))
	b.click("#language")

	store, err := archive.Connect(s.Settings["CLICKHOUSE_URL"])
	require.NoError(t, err)
	defer store.Close()
	storable, err := (&schema.Batch{Format: schema.Format, Bodies: []*schema.Body{{Mid: 4711, Version: 1, Sender: "alice"}}}).MarshalVT()
	require.NoError(t, err)
	require.NoError(t, store.AddDeadLetters(t.Context(), []archive.DeadLetter{
		{ID: "a/0/7", Value: storable, Error: "refused by an older version"},
		{ID: "b/0/9", Key: "private key", Value: []byte("private text"), Error: markup},
	}))
	b.await("#archive", `2\s+dead letters`)
	b.await("#verdict", "needs attention")
	b.click(`nav a[href="#dead-letters"]`)
	b.await("#letters", regexp.QuoteMeta(markup))
	listed, err := node.Get(t.Context(), "/api/admin/dead-letters", adminToken)
	require.NoError(t, err)
	require.NotRegexp(t, `private|"key"|"value"`, string(listed))
	b.click("#letters tbody button")
	b.await("#outcome", "1 stored, 0 still")
	s.awaitCount(1, "SELECT count() FROM bodies WHERE mid = 4711")
	b.click("#retry-all")
	b.await("#outcome", "0 stored, 1 still")
	b.screenshot("dead-letters")
	s.run(0, "dlq", "drop", "b/0/9")
	b.click("#letters tbody button")
	b.await("#outcome", "no such dead letter")
	b.await("#letters", "no dead letters")

	require.Equal(t, "TypeError", b.evaluate(`(() => { try { document.body.innerHTML = "<p>" } catch (e) { return e.name } })()`),
		"the page's policy must refuse markup")
	require.Equal(t, node.URL(), b.evaluate(`[...new Set(performance.getEntriesByType("resource").map(e => new URL(e.name).origin))]`))

	b.click(`nav a[href="#pipeline"]`)
	b.await("#verdict", "up to date")
	require.NoError(t, node.Stop())
	b.await("#troubles", "does not answer")
	b.await(".stale", "ClickHouse")
}
