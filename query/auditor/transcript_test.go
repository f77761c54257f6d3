package auditor_test

import (
	"encoding/csv"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/conversation"
	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
	"wfarchive/schema/wildfire"
)

var tags = regexp.MustCompile(`(?s)(<style>.*?</style>|<[^>]*>|\s)+`)

func TestExportsForPeople(t *testing.T) {
	t.Parallel()
	o := &office{T: t, Reader: newReader(t)}
	o.user(0, "wei", "张伟")
	o.user(2, "na", "<李娜>")
	o.say(1, "na", wildfire.Private, "wei", "wei")
	forward := o.say(2, "wei", wildfire.Private, "na", "na")
	forward.ContentType, forward.SearchableKey = 11, "[聊天记录]"
	forward.Data, _ = (&wildfire.MessageContent{Type: 11, Content: "Chat", Data: fmt.Appendf(nil,
		`{"ms":[{"from":"na","serverTime":%d,"ctype":5,"csc":"=offer.pdf","cc":"13","mru":"http://m/o"}]}`, began.UnixMilli())}).MarshalVT()
	o.say(3, "na", wildfire.Private, "wei", "wei")
	edit := o.say(3, "na", wildfire.Private, "wei")
	edit.Data, edit.SearchableKey, edit.Version, edit.EditedAt = body(0, "", "no").Data, "no", logged, second(60).UnixMilli()
	o.say(4, "na", wildfire.Private, "wei", "wei")
	o.say(5, "wei", wildfire.Private, "wei", "na")
	require.NoError(t, o.Archive.Write(t.Context(), &o.batch))

	write := func(request export.Request) (parts []string) {
		job, err := export.New(t.Context(), o.Reader, request)
		require.NoError(t, err)
		size, err := job.Count(t.Context())
		require.NoError(t, err)
		job.MadeBy("carol")
		if request.Format == "html" {
			job.PerFile = 2
		}
		dir := t.TempDir()
		manifest, err := job.ToFolder(t.Context(), dir)
		require.NoError(t, err)
		require.Equal(t, size, manifest.Size)
		for _, file := range manifest.Files {
			text, err := os.ReadFile(filepath.Join(dir, file.Name))
			require.NoError(t, err)
			parts = append(parts, string(text))
		}
		return parts
	}
	request := export.Request{
		Query:  auditor.Query{Sender: "张伟", Name: conversation.Name{Chat: "na,wei"}, Kind: "forward", From: began, Language: wording.Chinese},
		Format: "html", TimeZone: "America/Sao_Paulo", Context: 1,
	}
	parts := write(request)
	require.Len(t, parts, 2)
	read := html.UnescapeString(tags.ReplaceAllString(parts[0]+parts[1], " "))
	for _, want := range []string{
		"发送者 张伟 (wei) 会话 单聊 <李娜> (na)、张伟 (wei) 消息类型 合并转发 时间范围 自 2025-02-28 21:00:00 UTC-03:00 起",
		"时区 America/Sao_Paulo (UTC-03:00) 导出人 carol", "没有签名",
		"<李娜> (na) 2025-02-28 21:00:01 UTC-03:00 上下文 编号",
		"合并转发 Chat <李娜> (na)，2025-02-28 21:00:00 UTC-03:00 文件，13 字节 =offer.pdf http://m/o 归档中没有此文件",
		"后续内容见 messages-00002.html。 聊天记录（第 2 部分）",
		"较早版本 3 当前版本，编辑于 2025-02-28 21:01:00 UTC-03:00 no",
		"记录结束 消息总数 3（其中上下文 2 条） 附件 0 备注 部分消息早于", "有 1 个不在归档中",
	} {
		assert.Contains(t, read, want)
	}

	request.Format, request.Sender, request.Kind, request.Context = "csv", "", "", 0
	rows, err := csv.NewReader(strings.NewReader(write(request)[0])).ReadAll()
	require.NoError(t, err)
	byText := map[string]string{}
	for _, row := range rows {
		byText[row[9]] = strings.Join(row[1:], "|")
	}
	const zone = "|America/Sao_Paulo (UTC-03:00)|"
	assert.Equal(t, "2025-03-01T00:00:03.000Z|chat na,wei|0|na|2|true|edited|1|no||2025-02-28 21:00:03"+zone+
		"单聊 <李娜> (na)、张伟 (wei)|<李娜>|张伟 (wei)|text|no|已编辑，当前版本，编辑于 2025-02-28 21:01:00 UTC-03:00|2025-02-28 21:01:00 UTC-03:00||false", byText["no"])
	assert.Equal(t, "2025-03-01T00:00:05.000Z|chat wei,wei|0|wei|1|true||1|5||2025-02-28 21:00:05"+zone+
		"张伟 (wei) 的群发|张伟|<李娜> (na)|text|5|发给 <李娜> (na)|||false", byText["5"])
	assert.Contains(t, byText["[聊天记录]"], "|forward|[合并转发] Chat\n> <李娜> (na)，2025-02-28 21:00:00 UTC-03:00：[文件，13 字节] =offer.pdf")

	for want, wrong := range map[string]export.Request{"from 0 to 50": {Context: auditor.MaxContext + 1}, "such as Asia/Shanghai": {TimeZone: "Beijing"}} {
		_, err := export.New(t.Context(), o.Reader, wrong)
		assert.ErrorContains(t, err, want)
	}
}
