package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim"
	"wfarchive/query/auditor/export"
)

func TestAuditorsConsole(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	b := o.browse(o.node)
	_, err := chromedp.Call(b.tab, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Shanghai"})
	require.NoError(t, err)

	b.signIn("口令")
	b.await(".sign-in", "does not know this token")
	b.holds(`document.activeElement.id == "token"`)
	b.signIn(auditorsToken)
	b.await("nav", `^Audit\s+Chats`)

	o.read(b)
	o.scroll(b)
	o.searchAndExport(b)
	o.review(b)
	o.inChineseOnAPhone(b)

	require.Equal(t, "TypeError", b.evaluate(`(() => { try { document.body.innerHTML = "<p>" } catch (e) { return e.name } })()`),
		"the page's policy must refuse markup")
	b.holds(`performance.getEntriesByType("resource").every(e => new URL(e.name).origin == location.origin && !e.name.includes("?"))`)
	require.NotContains(t, b.evaluate("JSON.stringify(localStorage) + document.cookie + location"), auditorsToken)
	require.NotContains(t, o.node.Log(), "合同")

	b.evaluate(`sessionStorage.setItem("wfarchive.token", "withdrawn")`)
	b.visit("search?q=note")
	b.await(".sign-in", "令牌已被更换或撤销")
	b.holds("sessionStorage.length == 0")
	require.NoError(t, o.node.Stop())
	b.signIn(auditorsToken)
	b.await(".sign-in", "服务器无响应")
}

func (o *office) read(b *browser) {
	require.NoError(o.t, o.sim.Recall(o.t.Context(), o.flagged, sim.Change{By: "zhang"}))
	o.awaitCaughtUp()
	b.fill("#who", "zhangwei")
	b.await("[role=option]", "张伟")
	b.fill("#who", kb.Enter)
	b.await("#conversations", `(?s)华东销售部.*王芳.*note 399`)
	b.click(`[data-key="1:sales"]`)
	b.await(".pane", `(?s)华东销售部.*5 messages.*李娜.*终稿.*Version 1\s+合同总价 120 万\s+Version 2, edited · .*126 万.*回扣.*Recalled by 张伟 · .*能定下来吗.*法务`)
	b.screenshot("chats")
	b.click(".own .info")
	b.await("#recipients", `(?s)李娜.*王芳`)
	b.await("#members", `(?s)李娜.*王芳.*张伟`)
	b.do(chromedp.KeyEvent(kb.Escape))
	b.holds(`!document.querySelector("dialog") && document.activeElement.matches(".info")`)

	b.visit("chats?conv=1:samples&day=2025-01-01")
	b.await(".stream", `(?s)季度报告.txt.*Voice · 0:.*人民广场.*31.2304, 121.4737.*https://news.example.com.*Forwarded messages.*金额.*李娜 \(li\) added`)
	b.holds(`document.querySelector(".stream a img").naturalWidth > 0 && !!document.querySelector(".stream audio")`)

	b.visit("chats?conv=0:li|wang")
	b.await(".stream", `(?s)draft 60\..*Show all 60 versions`)
	b.click(".versions")
	b.await(".stream", `(?s)Version 1\s+draft 1\..*draft 50\.\s+Show more`)
	b.click(".stream .more")
	b.await(".steps", `(?s)Version 51.*Version 60, edited.*draft 60\.\s*$`)
}

func (o *office) scroll(b *browser) {
	const (
		stream = `document.querySelector(".stream")`
		notes  = `[...document.querySelectorAll(".stream .bubble")].map(e => parseInt(e.innerText.slice(5)))`
		top    = `[...document.querySelectorAll(".stream .bubble")].find(e => e.closest("li").getBoundingClientRect().bottom > ` + stream + `.getBoundingClientRect().top + 1)?.innerText`
	)
	scrollTo := func(end string, note int) {
		b.holds(fmt.Sprintf(`(%[1]s.scrollTop = %[2]s, %[3]s.includes(%[4]d))`, stream, end, notes, note))
		require.Equal(o.t, "true", b.evaluate(notes+`.every((n, i, all) => all.length <= 200 && n == all[0] + i)`), b.evaluate(notes))
	}
	b.visit("chats?conv=0:wang|zhang")
	b.await(".pane", `(?s)王芳 and 张伟.*`+strconv.Itoa(diaryNotes)+` messages.*note 399\.\s+Nothing later`)
	back := b.goOffline()
	b.evaluate(stream + ".scrollTop = 0")
	b.await(".edge", "does not answer")
	back()
	b.click(".edge .retry")
	scrollTo("0", 0)
	scrollTo("1e9", diaryNotes-1)

	// The notes are six hours apart from 10:00 on January 1, in Shanghai.
	b.choose("#jump", "2025-02-01")
	b.holds(top + ` == "note 123."`)
	b.evaluate(stream + ".scrollTop += 500")
	b.holds(`location.hash.includes("place=")`)
	place := b.evaluate(top)
	b.do(chromedp.Reload())
	b.holds(fmt.Sprintf("%s == %q", top, place))
}

func (o *office) searchAndExport(b *browser) {
	b.visit("search")
	b.fill("#words", "note")
	b.fill("#first-day", "1")
	b.click("#find")
	b.holds(`location.hash == "#search" && document.activeElement.id == "first-day"`)

	b.visit("search?q=note&user=wang&direction=sent")
	b.await("#results", `(?s)^400 messages.*Jan 1, 2025.*note 350\.\s+Show more`)
	b.holds(`document.querySelector("#user").value == "王芳"`)
	back := b.goOffline()
	b.click("#results .more")
	b.await("#results", `(?s)note 350\.\s+The server does not answer`)
	back()
	b.click("#results .retry")
	b.await("#results", `(?s)note 350\..*note 349\..*note 300\.\s+Show more`)
	b.click(".histogram a")
	b.await("#results", `(?s)^7 messages.*note 6\.`)

	b.visit("search?q=合同 -总价&group=sales")
	b.await("#results", `(?s)^4 messages.*不写进合同.*recalled by 张伟`)
	b.click(".hit:nth-child(3) a")
	b.await(".stream [aria-current] mark", "^合同$")
	b.do(chromedp.Reload())
	b.await(".stream [aria-current]", "终稿")
	b.screenshot("search")
	b.evaluate("history.back()")
	b.holds(`!document.querySelector(".stream") && document.querySelectorAll(".hit").length == 4`)

	// What is typed and not searched for has no part in an export.
	b.fill("#words", " unsent")
	b.click(".summary .export")
	b.await("dialog", `(?s)合同 -总价\s+Group: 华东销售部.*4 messages`)
	b.choose("#export-to", "2025-01-01")
	b.await("#counted", "nothing to export")
	b.holds(`document.querySelector("#download").disabled`)
	b.choose("#export-to", "")
	b.choose("#context", "3")
	b.await("#counted", "5 messages, 1 of them for context")
	// The page hands the zip to the browser through a link, which the test catches instead.
	b.evaluate(`HTMLAnchorElement.prototype.click = () => {},
		URL.createObjectURL = (zip) => Object.assign(new FileReader(), { onload() { window.saved = this.result.split(",")[1] } }).readAsDataURL(zip)`)
	b.click("#download")
	b.visit("search?all=yes")
	b.await("#toasts", "complete")
	b.holds("!!window.saved")
	manifest := o.manifestIn(b.evaluate("saved"))
	require.Equal(o.t, "5 html Asia/Shanghai", fmt.Sprint(manifest.Messages, " ", manifest.Request.Format, " ", manifest.Request.TimeZone))
	b.click("#toasts .close")

	b.click(".summary .export")
	b.await("#counted", `\d+ messages`)
	b.click("#download")
	b.holds(`document.activeElement.id == "everything" && !document.querySelector(".toast")`)
	b.do(chromedp.KeyEvent(kb.Escape))
}

func (o *office) manifestIn(encoded string) (manifest export.Manifest) {
	saved, err := base64.StdEncoding.DecodeString(encoded)
	require.NoError(o.t, err)
	files, err := zip.NewReader(bytes.NewReader(saved), int64(len(saved)))
	require.NoError(o.t, err)
	text, err := fs.ReadFile(files, export.ManifestName)
	require.NoError(o.t, err)
	require.NoError(o.t, json.Unmarshal(text, &manifest))
	return manifest
}

func (o *office) review(b *browser) {
	b.visit("flags")
	b.await("#results", `(?s)Watched words: 2.*2 messages.*flagged for 回扣.*flagged for 私下`)
	b.await(".hit mark", "回扣")
	b.click(".hit:nth-child(2) .review button")
	b.await(".count", "^1 message$")
	b.choose("#review", "reviewed")
	b.await("#results", `(?s)1 message.*私下.*Reviewed\s+carol · `)
	mid, err := strconv.ParseInt(b.evaluate(`document.querySelector(".hit").dataset.mid`), 10, 64)
	require.NoError(o.t, err)
	require.NoError(o.t, o.sim.Edit(o.t.Context(), mid, sim.Content{Text: hostile + " 再私下谈"}, sim.Change{}))
	o.awaitCaughtUp()
	b.click("#find")
	b.await("#results", "No message matches")
}

func (o *office) inChineseOnAPhone(b *browser) {
	b.do(chromedp.EmulateViewport(390, 800))
	b.visit(`search?q="合同`)
	b.click("#language")
	b.await("#results", "有一个引号没有闭合")
	b.visit("search?user=张")
	b.await("#results", "没有名为“张”.*张伟")
	b.visit("search")
	b.await(".help", "搜索全部聊天内容")
	b.fill("#place", "张伟，王芳")
	b.await("[role=option]", "单聊")
	b.fill("#place", kb.Enter)
	b.await("#results", "^400 条消息")

	requireHarmless := func(selector string) {
		b.await(selector, regexp.QuoteMeta(hostile))
		b.holds(`![...document.querySelectorAll("main img, dialog img, [href^=javascript]")].length`)
		b.holds(`[...document.querySelectorAll("html, main, .list, .stream, dialog")].every(e => e.scrollWidth <= e.clientWidth)`)
	}
	for _, address := range []string{"search?q=onerror", "flags"} {
		b.visit(address)
		requireHarmless("#results")
	}
	b.visit("chats?user=li&conv=0:li|mallory")
	requireHarmless(".stream")
	b.click(".stream .info")
	requireHarmless("dialog")
}
