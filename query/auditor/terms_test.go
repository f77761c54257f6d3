package auditor_test

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/query/auditor"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// keyless has no searchable key, as on a site with remote search off.
func keyless(n int, payload *wildfire.MessageContent) *schema.Body {
	b := body(n, "g", "")
	b.Data, _ = payload.MarshalVT()
	b.ContentType = payload.Type
	return b
}

func highlighted(v auditor.Version) (parts []string) {
	units := utf16.Encode([]rune(v.Text))
	for _, span := range v.TextMatches {
		parts = append(parts, string(utf16.Decode(units[span.Start:span.End])))
	}
	return parts
}

func TestQueriesFiltersAndCounts(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	const hour = 3600
	edit, fromBob := body(2*hour, "g", "天枢 合同 草稿"), body(17*hour, "h", "合同：天樞，电话138-1234-5678")
	edit.Version, fromBob.Sender = 2, "bob"
	named := []struct {
		name string
		body *schema.Body
	}{
		{"edited", body(2*hour, "g", "天枢协议")}, {"edited", edit},
		{"spaced", body(3*hour, "g", "合 同 -- İhale ❤")},
		{"picture", keyless(4*hour, &wildfire.MessageContent{Type: 3, SearchableContent: "[图片]"})},
		{"link", keyless(5*hour, &wildfire.MessageContent{Type: 8, SearchableContent: "News", Data: []byte(`{"d":"😀天樞--上线","u":"http://n.example/a"}`)})},
		{"recalled", keyless(6*hour, &wildfire.MessageContent{Type: 80, Content: "alice", Extra: `{"s":"alice","t":5,"sc":"合同.pdf"}`})},
		{"custom", keyless(7*hour, &wildfire.MessageContent{Type: 1001, Content: "늦었다 ㅋㅋㅠㅠ bri\u00adbe"})},
		{"bob's", fromBob},
	}
	names, bodies := map[int64]string{}, []*schema.Body{{Mid: edit.Mid, Version: 3, DeletedAt: 1}}
	for _, each := range named {
		names[each.body.Mid], bodies = each.name, append(bodies, each.body)
	}
	write(t, r, bodies...)

	var longest []string
	for i := range 99 {
		longest = append(longest, fmt.Sprint(i, strings.Repeat("%㍿", 120)))
	}
	for q, want := range map[auditor.Query]string{
		{Terms: "天枢 合同"}: "edited bob's", {Terms: "合同 "}: "edited recalled bob's", {Words: "天枢 合同"}: "edited", {Words: "合同 "}: "edited",
		{Terms: "协议 草稿"}: "", {Terms: "天枢 -草稿"}: "edited link bob's", {Terms: "合同 -天枢"}: "recalled", {Terms: "-天 -合"}: "picture custom",
		{Terms: "协议 OR 图 OR n.example"}: "edited picture link", {Terms: `"合 同"`}: "spaced", {Terms: "天枢", Words: "电话"}: "bob's",
		{Terms: "13812345678"}: "bob's", {Terms: "ihale ❤️"}: "spaced", {Terms: "ㅋㅋ bribe"}: "custom", {Words: "--"}: "spaced link",
		{Terms: strings.Join(longest, " OR ") + " OR 电话"}: "bob's",

		{Sender: "bob"}: "bob's", {Terms: "合同", Sender: "alice"}: "edited recalled",
		{Kind: "Image，link"}: "picture link", {Kind: "file"}: "recalled", {Kind: "recall"}: "recalled", {Kind: "unknown"}: "custom",
		{Kind: "unknown,text", Terms: "-合"}: "edited custom",
	} {
		var found []string
		for _, mid := range paged(t, r, auditor.Search{Query: q, Limit: 2, OldestFirst: true}) {
			found = append(found, names[mid])
		}
		require.Equal(t, want, strings.Join(found, " "), "%.200v", q)
	}

	page, err := r.Search(t.Context(), auditor.Search{Query: auditor.Query{Terms: "天枢 上线"}})
	require.NoError(t, err)
	require.Equal(t, []string{"天樞", "上线"}, highlighted(page.Messages[0].Version))
	require.Empty(t, page.Messages[0].Matches, "they are not in the searchable key")
	around, err := r.Around(t.Context(), auditor.Around{ConvType: wildfire.Group, ConvTarget: "g", Mid: page.Messages[0].MidStr, Count: 1, Terms: "合同"})
	require.NoError(t, err)
	require.Len(t, around.Messages, 3)
	require.Equal(t, []string{"合同"}, highlighted(around.Messages[2].Version))

	parts := 1
	r.CountedKeys = 2
	counting := auditor.Counting{Query: auditor.Query{Terms: "合同 OR 协议"}, TimeZone: "Asia/Shanghai"}
	counts, err := r.CountAll(t.Context(), counting, func(int) { parts++ })
	require.NoError(t, err)
	require.Equal(t, auditor.Counts{Total: 3, Days: []auditor.Day{{Date: "2025-03-01", Messages: 2}, {Date: "2025-03-02", Messages: 1}}}, counts)
	require.Greater(t, parts, 2)

	now := time.Now().UnixMilli()
	require.NoError(t, r.Archive.Record(t.Context(), &schema.Decision{Id: "1", Kind: schema.Decision_ERASE, User: "alice", At: now, Until: now}))
	counting.TimeZone = ""
	counts, err = r.CountAll(t.Context(), counting, func(int) {})
	require.NoError(t, err)
	require.Equal(t, auditor.Counts{Total: 1, Days: []auditor.Day{{Date: "2025-03-01", Messages: 1}}}, counts)
	_, err = r.Count(t.Context(), auditor.Counting{TimeZone: "Beijing"})
	require.ErrorContains(t, err, "Asia/Shanghai")
}

// The file has every row of the message tables, as Wildfire 1.2.4 wrote them for scripted traffic. One script ran
// three times, the last with encryption on and remote search off. Another recalled every second of 200 messages.
func TestSearchFindsWhatARealServerStored(t *testing.T) {
	t.Parallel()
	file, err := os.Open("testdata/wildfire-bodies.json.gz")
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	var bodies []*schema.Body
	require.NoError(t, json.NewDecoder(unzipped).Decode(&bodies))
	keys := sha256.New()
	for _, b := range bodies {
		b.Version = 1
		b.Normalize()
		fmt.Fprintln(keys, archive.FoldedKey(b))
	}
	require.Equal(t, "83f85697d102e927", fmt.Sprintf("%x", keys.Sum(nil)[:8]), "archives store the searched text, so a change to it needs a migration")
	r := newReader(t)
	write(t, r, bodies...)
	for q, want := range map[auditor.Query]int{
		{Terms: "racetext"}: 200, {Terms: "racetext", Kind: "recall"}: 100, {Terms: "recalledsecret"}: 3, {Terms: "directedsecret"}: 3,
		{Terms: "合同 alice"}: 3, {Terms: "insidecomposite", Kind: "forward"}: 3, {Terms: "linkdigest example.invalid/a"}: 3,
		{Terms: `"hello bob"`}: 6, {Terms: `"hello bob" reply`}: 3, {Words: "a tip"}: 3, {Terms: "bribe"}: 6, {Terms: "bribe -richdesc"}: 3,
		{Kind: "call"}: 3, {Kind: "call", Terms: "123456"}: 0,
	} {
		require.Len(t, walked(t, r, q), want, "%+v", q)
	}
}
