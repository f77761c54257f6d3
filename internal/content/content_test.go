package content

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/wording"
	"wfarchive/schema/wildfire"
)

type payload = wildfire.MessageContent

func stored(p *payload) []byte {
	data, _ := p.MarshalVT()
	return data
}

func asJSON(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

const sentAt = 1772323200000

// forwardOf breaks base64 into lines, as Android does.
func forwardOf(messages ...*payload) *payload {
	var items []map[string]any
	for _, p := range messages {
		binary := base64.StdEncoding.EncodeToString(p.Data)
		cut := min(len(binary), 76)
		items = append(items, map[string]any{
			"uid": int64(595935019359305729), "from": "bob", "serverTime": sentAt, "ctype": p.Type, "csc": p.SearchableContent,
			"cc": p.Content, "cbc": binary[:cut] + "\n" + binary[cut:], "cpc": p.PushContent, "ce": p.Extra, "mru": p.RemoteMediaUrl,
		})
	}
	return &payload{Type: 11, Content: "Chat", Data: asJSON(map[string]any{"ms": items})}
}

func recallOf(p *payload) *payload {
	return &payload{Type: 80, Content: "admin", Data: []byte("42"), Extra: string(asJSON(map[string]any{
		"s": "bob", "ts": sentAt, "t": p.Type, "sc": p.SearchableContent, "c": p.Content, "e": p.Extra, "b": p.Data, "mu": p.RemoteMediaUrl,
	}))}
}

func withData(contentType int32, searchable, data string) *payload {
	return &payload{Type: contentType, SearchableContent: searchable, Data: []byte(data)}
}

var (
	hello  = &payload{Type: 1, SearchableContent: "你好\nthere"}
	report = &payload{Type: 5, SearchableContent: "[文件] 季度 report.pdf", Content: "13", RemoteMediaUrl: "http://m/r.pdf"}
	card   = &payload{Type: 10, Content: "u3", Data: []byte(`{"t":0,"n":"carol","d":"Carol","p":"http://m/c.png","f":"bob"}`)}
)

var readings = []struct {
	payload       *payload
	kind          Kind
	plain, search string
}{
	{hello, Text, "你好\nthere", "你好\nthere"},
	{&payload{Type: 1, Content: "by a robot"}, Text, "by a robot", "by a robot"},
	{&payload{Type: 15, SearchableContent: "answer", Content: "stream-1"}, Text, "answer", "answer"},
	{withData(1, "yes", `{"quote":{"u":7,"i":"bob","n":"Bobby","d":"pay?"}}`), Text, "yes\n> Bobby (bob): pay?", "yes\nBobby\npay?"},
	{&payload{Type: 23, SearchableContent: "[语音]", Content: `{"duration":7}`, RemoteMediaUrl: "http://m/v"}, Voice, "[Voice, 7 s] http://m/v", "[语音]"},
	{&payload{Type: 3, SearchableContent: "[图片]", Content: `{"w":4.0,"h":"3"}`, Data: []byte("\x89PNG")}, Image, "[Picture, 4×3]", "[图片]"},
	{&payload{Type: 4, SearchableContent: "外滩", Content: `{"lat":31.24,"long":121.49}`}, Location, "[Place, latitude 31.24, longitude 121.49] 外滩", "外滩"},
	{report, Attachment, "[File, 13 bytes] 季度 report.pdf\nhttp://m/r.pdf", "[文件] 季度 report.pdf"},
	{&payload{Type: 3, SearchableContent: "the receipt"}, Image, "[Picture] the receipt", "the receipt"},
	{&payload{Type: 6, Content: `{"d":3500}`}, Video, "[Video, 3.5 s]", ""},
	{withData(7, "", `{"x":2,"y":1}`), Sticker, "[Sticker, 2×1]", ""},
	{withData(8, "News", `{"u":"http://n/a","d":"\u56de\u6263","t":"http://m/t"}`), Link, "[Link] News\n回扣\nhttp://n/a", "News\n回扣\nhttp://n/a"},
	{card, Contact, "[Card of user u3] Carol\ncarol", "Carol\ncarol"},
	{
		forwardOf(hello, forwardOf(report)), Forward,
		"[Forwarded messages] Chat\n> bob, 2026-03-01 00:00:00 UTC: 你好\n>   there\n> bob, 2026-03-01 00:00:00 UTC: [Forwarded messages] Chat\n" +
			">   > bob, 2026-03-01 00:00:00 UTC: [File, 13 bytes] 季度 report.pdf\n>   >   http://m/r.pdf",
		"Chat\n你好\nthere\nChat\n[文件] 季度 report.pdf",
	},
	{
		&payload{Type: 11, SearchableContent: "a b", RemoteMediaUrl: "http://m/all", Data: []byte(`{"ms":[{"uid":"7","serverTime":"1000","ctype":1,"csc":"a"}]}`)},
		Forward, "[Forwarded messages, of which the file has all] a b\nhttp://m/all\n> 1970-01-01 00:00:01 UTC: a", "a b\na",
	},
	{
		&payload{Type: 12, PushContent: "Paid", Content: "Done", Data: []byte(`{"remark":"thanks","exName":"Bank","exUrl":"http://b","datas":[{"key":"Sum","value":500}]}`)},
		Notification, "[Notification] Paid\nDone\nhttp://b\nSum: 500\nthanks\nBank", "Paid\nDone\nhttp://b\nSum\n500\nthanks\nBank",
	},
	{
		withData(13, "One", `{"top":{"title":"One","url":"http://1"},"subArticles":[{"title":"Two","digest":"more"}]}`),
		Articles, "[Articles]\n> [Link] One\n>   http://1\n> [Link] Two\n>   more", "One\nOne\nhttp://1\nTwo\nmore",
	},
	{withData(17, "Lunch", `{"desc":"Friday","entries":[{"userId":"bob","content":"rice"}]}`), SignUp, "[Sign-up list] Lunch\nFriday\n> bob: rice", "Lunch\nFriday\nrice"},
	{withData(18, "Where", `{"title":"Where","desc":"Vote"}`), Poll, "[Poll] Where\nVote", "Where\nVote"},
	{withData(19, "投票结果: Where", `{"title":"Where","winningOptionTexts":["Here"]}`), PollResult, "[Poll result] Where\nHere", "投票结果: Where\nHere"},
	{&payload{Type: 25, SearchableContent: "Agreed", Content: "Monday"}, Minutes, "[Meeting minutes] Monday\nAgreed", "Agreed\nMonday"},
	{withData(31, "", `{"u":7,"t":1}`), Signal, "[Marked as unread]", ""},
	{recallOf(hello), Recall, "[admin recalled message 42]\n> bob, 2026-03-01 00:00:00 UTC: 你好\n>   there", "你好\nthere"},
	{&payload{Type: 81, Content: "admin", Data: []byte("42")}, Deletion, "[admin deleted message 42]", ""},
	{&payload{Type: 90, Content: "a tip"}, Tip, "[Tip] a tip", "a tip"},
	{&payload{Type: 93}, Notice, "[They are now friends]", ""},
	{withData(104, "", `{"g":"g","o":"bob","n":"天枢","m":""}`), Notice, "[bob created the group] 天枢", "天枢"},
	{withData(105, "", `{"o":"bob","ms":["u1","u2"]}`), Notice, "[bob added u1, u2]", ""},
	{withData(111, "", `{"o":"bob","n":"Cat"}`), Notice, "[bob changed the alias of bob] Cat", "Cat"},
	{withData(112, "", `{"o":"bob","n":"http://m/p"}`), Notice, "[bob changed the group's portrait] http://m/p", ""},
	{withData(114, "", `{"o":"bob","n":"0"}`), Notice, "[bob let anyone join]", ""},
	{withData(114, "", `{"o":"bob","n":"7"}`), Notice, "[bob changed the way of joining] 7", "7"},
	{withData(118, "", `{"o":"bob","n":"1","ms":["u1"]}`), Notice, "[bob muted u1]", ""},
	{withData(118, "", `{"o":"bob","n":"0","ms":["u1"]}`), Notice, "[bob unmuted u1]", ""},
	{withData(400, "", `{"ts":["u1"],"a":1,"c":1000,"e":62000}`), Call, "[Voice call to u1, 1970-01-01 00:00:01 UTC, 1 min 1 s]", ""},
	{withData(408, "", `{"t":"Plan","h":"bob","s":1772323200}`), Meeting, "[Meeting invitation, hosted by bob, 2026-03-01 00:00:00 UTC] Plan", "Plan"},
	{
		&payload{Type: 1001, Content: "packet", Data: []byte(`{"p":88,"to":{"note":"\u7ea2\u5305"}}`)},
		Unknown, "[Unknown type 1001] content: packet\np: 88\nnote: 红包", "packet\n88\n红包",
	},
	{withData(1002, "", "\xff\x00\x01"), Unknown, "[Unknown type 1002, 3 bytes]", ""},
	{withData(8, "News", `{"d":"cut sho`), Link, "[Link, damaged] News\n{\"d\":\"cut sho", "News\n{\"d\":\"cut sho"},
}

func TestEachKindReads(t *testing.T) {
	untested := map[Kind]bool{}
	for _, kind := range Kinds() {
		untested[kind] = true
	}
	for _, want := range readings {
		data := stored(want.payload)
		c := Read(data)
		assert.Equal(t, want.kind, c.Kind)
		assert.Equal(t, want.plain, c.PlainText(Style{}))
		assert.Equal(t, want.search, c.SearchText())
		assert.Equal(t, data, c.WithoutSecrets(data), "%s has no secret", want.plain)
		delete(untested, c.Kind)
	}
	assert.Empty(t, untested)
}

func TestEveryKindAndEventHasBothLanguages(t *testing.T) {
	var phrases []wording.Phrase
	for _, kind := range Kinds() {
		phrases = append(phrases, wording.Kinds[string(kind)])
	}
	events := slices.Concat(slices.Collect(maps.Values(notices)), slices.Collect(maps.Values(signals)))
	for _, byValue := range settings {
		events = slices.AppendSeq(events, maps.Values(byValue))
	}
	for _, event := range events {
		phrases = append(phrases, wording.Events[string(event)])
	}
	for _, phrase := range phrases {
		english, chinese := wording.English.Say(phrase, "@", "#"), wording.Chinese.Say(phrase, "@", "#")
		assert.Regexp(t, `^[ -z]+$`, english)
		assert.Regexp(t, `^[\p{Han}@# ]+$`, chinese)
		assert.Equal(t, []int{strings.Count(english, "@"), strings.Count(english, "#")}, []int{strings.Count(chinese, "@"), strings.Count(chinese, "#")}, english)
	}
	assert.Equal(t, "[admin 撤回了消息 42]\n> bob，2026-03-01 00:00:00 UTC：[文件，13 字节] 季度 report.pdf\n>   http://m/r.pdf",
		Read(stored(recallOf(report))).PlainText(Style{Language: wording.Chinese}))
}

func TestPayloadThatIsCutShortShowsItsText(t *testing.T) {
	data := stored(&payload{Type: 1, SearchableContent: "合同 signed today"})
	c := Read(data[:len(data)-6])
	assert.Equal(t, "[Unknown type 0, damaged] 合同 signed", c.PlainText(Style{}))
	assert.Equal(t, "合同 signed", c.SearchText())
}

func TestPartsKeepMidsWholeAndNameEveryone(t *testing.T) {
	c := Read(stored(recallOf(forwardOf(withData(105, "", `{"o":"u1","ms":["u2"]}`)))))
	assert.JSONEq(t, `{"kind":"recall","type":80,"actor":"admin","target":"42","original":{"sender":"bob","sentAt":1772323200000,
		"content":{"kind":"forward","type":11,"title":"Chat","items":[{"mid":"595935019359305729","sender":"bob","sentAt":1772323200000,
		"content":{"kind":"notice","event":"members_added","type":105,"actor":"u1","users":["u2"]}}]}}}`, string(asJSON(c)))
	assert.ElementsMatch(t, []string{"admin", "bob", "bob", "u1", "u2"}, c.UserIDs())
	assert.Contains(t, c.PlainText(Style{NameOf: strings.ToUpper}), "BOB, 2026-03-01 00:00:00 UTC: [U1 added U2]")
}

func TestFiles(t *testing.T) {
	assert.Empty(t, Read(stored(hello)).Files())
	assert.Equal(t, []File{
		{URL: "http://m/c.png", Kind: Contact, Path: "items/0/content/picture"},
		{URL: "http://m/r.pdf", Name: "季度 report.pdf", Size: 13, Kind: Attachment, Path: "items/1/content/original/content/url", Recalled: true},
	}, Read(stored(forwardOf(card, recallOf(report)))).Files())
	assert.Equal(t, "http://m/r.pdf", ReadList(forwardOf(hello, report).Data).Files()[0].URL)
}

const secret = "739184"

// reveals looks for the secret as it is, and at each offset in base64, through the given number of layers.
func reveals(text string, layers int) bool {
	if strings.Contains(text, secret) {
		return true
	}
	if layers == 0 {
		return false
	}
	joined := strings.NewReplacer(`\\n`, "", `\n`, "").Replace(text)
	for _, run := range strings.FieldsFunc(joined, func(r rune) bool { return strings.ContainsRune(`"\ `, r) }) {
		if decoded, _ := base64.StdEncoding.DecodeString(run); len(decoded) > len(secret) && reveals(string(decoded), layers-1) {
			return true
		}
	}
	return false
}

func TestSecretsAreNeitherShownNorIndexed(t *testing.T) {
	wrappers := []func(*payload) *payload{
		func(p *payload) *payload { return p }, recallOf, func(p *payload) *payload { return forwardOf(card, p) },
	}
	for _, call := range []*payload{
		withData(400, "", `{"ts":["u1"],"p":"`+secret+`"}`),
		withData(400, "", `{"ts":["u1"], "p" : `+secret+`}`),
		withData(400, "", `{"ts":["u1"],"p":"`+secret),
		withData(406, "", `{"participants":["u1"],"pin":"`+secret+`"}`),
		withData(408, "", `{"t":"u1","p":"1","pwd":"http\"`+secret+`"}`),
		withData(441, "", `{"t":"u1","p":"`+secret+`"}`),
	} {
		for i := range len(wrappers) * len(wrappers) {
			whole := stored(wrappers[i/len(wrappers)](wrappers[i%len(wrappers)](call)))
			require.True(t, reveals(string(whole), 3))
			for cut := range min(len(whole), 40) {
				data := whole[:len(whole)-cut]
				c := Read(data)
				shown := fmt.Sprint(c.PlainText(Style{}), c.SearchText(), string(c.WithoutSecrets(data)))
				require.False(t, reveals(shown, 3), shown)
			}
			c := Read(whole)
			blanked := Read(c.WithoutSecrets(whole))
			assert.Contains(t, blanked.PlainText(Style{}), "u1")
			assert.Equal(t, c.Files(), blanked.Files())
		}
	}
}

func TestNestingAndSizeAreLimited(t *testing.T) {
	p := withData(1, "innermost", "")
	for range maxDepth {
		p = forwardOf(p)
	}
	assert.Contains(t, Read(stored(p)).SearchText(), "innermost")
	deeper := Read(stored(forwardOf(p))).PlainText(Style{})
	assert.NotContains(t, deeper, "innermost")
	assert.Contains(t, deeper, "damaged")
	assert.True(t, Read(stored(withData(11, "", strings.Repeat(`{"ms":[`, 20_000)))).Damaged)
	long := Read(stored(withData(8, "", `{"d":"needle`+strings.Repeat(" ", MaxJSON)+`"}`)))
	assert.True(t, long.Damaged && strings.Contains(long.SearchText(), "needle"))
}

func TestPlainTextAllocatesNothing(t *testing.T) {
	data := stored(hello)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		if c := Read(data); c.SearchText() == "" || c.Files() != nil {
			t.Fail()
		}
	}))
}

func FuzzRead(f *testing.F) {
	for _, reading := range readings {
		p := reading.payload
		f.Add(stored(p), p.Type, p.Data)
	}
	f.Fuzz(func(t *testing.T, whole []byte, contentType int32, part []byte) {
		built := &payload{Type: contentType, Content: string(part), Data: part, Extra: string(part)}
		for _, data := range [][]byte{whole, stored(built)} {
			before := string(data)
			c := Read(data)
			_, err := json.Marshal(c)
			require.NoError(t, err)
			require.True(t, strings.HasPrefix(c.SearchText(), c.searchable))
			require.True(t, c.Kind == Text || strings.HasPrefix(c.PlainText(Style{}), "["))
			for _, file := range c.Files() {
				require.NotEmpty(t, file.URL)
			}
			c.WithoutSecrets(data)
			require.Equal(t, before, string(data), "the payload was changed")
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for name, p := range map[string]*payload{"text": hello, "image": readings[4].payload, "forward": forwardOf(hello, report, card)} {
		data := stored(p)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Read(data).SearchText()
			}
		})
	}
}
