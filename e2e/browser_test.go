package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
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

func (b *browser) visit(address string) {
	b.t.Helper()
	b.evaluate(fmt.Sprintf("location.hash = %q", address))
}

// holds waits until an expression is true.
func (b *browser) holds(expression string) {
	b.t.Helper()
	b.eventually(func() error {
		if b.evaluate(expression) != "true" {
			return fmt.Errorf("%s is not so at %s", expression, b.evaluate("location.hash + document.body.innerText.slice(0, 2000)"))
		}
		return nil
	})
}

// choose sets a list or a date, which keys would do differently in each locale.
func (b *browser) choose(selector, value string) {
	b.t.Helper()
	b.evaluate(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("change"))`, selector, value))
}

// goOffline makes the page's requests fail until the function that it returns is called.
func (b *browser) goOffline() (back func()) {
	b.evaluate(`window.online = fetch, window.fetch = () => Promise.reject(new TypeError())`)
	return func() { b.evaluate(`window.fetch = online`) }
}
