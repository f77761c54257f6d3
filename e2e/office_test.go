package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/mediastore"
	"wfarchive/internal/dev/testenv"
	"wfarchive/schema/wildfire"
)

const (
	// hostile tries markup, a turn of direction, and a word too long for any screen.
	hostile    = `<img src=x onerror="document.title=1">` + "\u202e" + `WWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWWW`
	diaryNotes = 400
)

// office is a site with something for each of the auditor's screens.
type office struct {
	*site
	node    rig.Node
	flagged int64
}

func newOffice(t *testing.T) *office {
	ctx, source, files, words := t.Context(), testenv.MySQL(t), startMediaStore(t), filepath.Join(t.TempDir(), "words")
	require.NoError(t, os.WriteFile(words, []byte("回扣\n私下"), 0o600))
	o := &office{site: newSite(t, source, withDirectory(t, source, sim.Options{}), "STREAM_URL", "", "REDIS_URL", "", "DATA_DIR", t.TempDir(),
		"ADMIN_TOKENS", "carol:auditor:"+auditorsToken, "MEDIA_FROM", files.Prefix(), "WATCH_WORDS", words)}
	for id, name := range map[string]string{"zhang": "张伟", "li": "李娜", "wang": "王芳", "mallory": hostile[:38]} {
		o.sim.SetName(id, name)
	}
	began := time.Date(2025, 1, 1, 2, 0, 0, 0, time.UTC)
	for id, name := range map[string]string{"sales": "华东销售部", "samples": "产品讨论"} {
		o.sim.SetGroup(id, sim.Group{})
		o.sim.Join(id, began, "zhang", "li", "wang", "mallory")
		o.sim.SetGroupName(id, name)
	}
	require.NoError(t, o.sim.SyncDirectory(ctx))
	for n := range diaryNotes {
		o.send(sim.Message{From: "wang", Target: "zhang", At: began.Add(time.Duration(n) * 6 * time.Hour), Content: sim.Content{Text: fmt.Sprintf("note %d.", n)}})
	}
	inGroup := func(group, from string, content sim.Content) int64 {
		return o.send(sim.Message{From: from, Type: wildfire.Group, Target: group, Content: content})
	}
	for _, content := range sim.AllKinds(rand.New(rand.NewPCG(1, 1)), files.Sample, "li", "wang", "samples") {
		inGroup("samples", "li", content)
	}
	attachment := func(name string) sim.Content {
		return sim.Content{ContentType: 5, Text: name, Detail: "48213", MediaURL: files.Upload(mediastore.File, "file.txt", mediastore.Document(1))}
	}
	for _, content := range []sim.Content{
		{Text: hostile + " 私下"}, attachment(hostile), sim.Link(hostile, hostile, "javascript:alert(1)"),
		sim.Forward(hostile, sim.Said{From: hostile, Content: sim.Content{Text: hostile}}),
	} {
		o.send(sim.Message{From: "mallory", Target: "li", Content: content})
	}
	draft := o.say("wang", "li", "draft 1.")
	const question = "天枢项目的合同今天能定下来吗？"
	asked := inGroup("sales", "li", sim.Content{Text: question})
	inGroup("sales", "zhang", attachment("天枢项目合同（终稿）.docx"))
	edited := inGroup("sales", "zhang", sim.Content{Text: "合同总价 120 万"})
	o.flagged = inGroup("sales", "wang", sim.Content{Text: "对方想要三个点的回扣，不写进合同"})
	inGroup("sales", "zhang", sim.Reply("按公司流程走，下午交法务审核。", sim.Said{Mid: asked, From: "li", Content: sim.Content{Text: question}}))

	o.node = o.start("run")
	o.awaitCaughtUp()
	require.NoError(t, o.sim.Edit(ctx, edited, sim.Content{Text: "合同总价 126 万，含税"}, sim.Change{}))
	for n := 2; n <= 60; n++ {
		require.NoError(t, o.sim.Edit(ctx, draft, sim.Content{Text: fmt.Sprint("draft ", n, ".")}, sim.Change{}))
	}
	o.awaitCaughtUp()
	o.awaitFiles()
	o.awaitCount(2, "SELECT uniqExact(mid) FROM watch_flags")
	return o
}
