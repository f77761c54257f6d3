package sim

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"wfarchive/schema/wildfire"
)

// The payloads here are laid out as Wildfire's Android app writes them, and notices as its server does.
// They share no code with the product's reading of them.

type object = map[string]any

func encode(value object) []byte {
	text, _ := json.Marshal(value) // Strings, numbers and bytes always encode.
	return text
}

// Said is a message that another one quotes or forwards.
type Said struct {
	Mid  int64
	From string
	At   time.Time
	Content
}

// Reply is a text that quotes the start of another.
func Reply(text string, to Said) Content {
	const digestLength = 48
	digest := []rune(to.Text)
	quote := object{"u": to.Mid, "i": to.From, "n": to.From, "d": string(digest[:min(len(digest), digestLength)])}
	return Content{Text: text, Binary: encode(object{"quote": quote})}
}

// Forward merges messages into one. Like Android's, it has no searchable content.
func Forward(title string, messages ...Said) Content {
	var items []object
	for _, m := range messages {
		p := m.payload()
		items = append(items, object{
			"uid": m.Mid, "from": m.From, "serverTime": m.At.UnixMilli(), "type": wildfire.Private, "target": m.From, "line": 0,
			"ctype": p.Type, "csc": p.SearchableContent, "cc": p.Content, "cbc": p.Data, "cpc": p.PushContent, "ce": p.Extra,
			"cmt": p.MentionedType, "cmts": p.MentionedTargets, "mt": p.MediaType, "mru": p.RemoteMediaUrl,
		})
	}
	return Content{ContentType: 11, Detail: title, Binary: encode(object{"ms": items})}
}

// Link has its summary and address only in its data.
func Link(title, summary, address string) Content {
	return Content{ContentType: 8, Text: title, Binary: encode(object{"d": summary, "u": address, "t": ""})}
}

// Call starts a voice call.
func Call(callee, pin string) Content {
	return Content{ContentType: 400, Detail: "call-" + callee, Binary: encode(object{"t": callee, "ts": []string{callee}, "a": 1, "p": pin})}
}

// Notice is what the server tells a group of a change. The value and the members are optional.
func Notice(contentType int32, group, actor, value string, members ...string) Content {
	data := object{"g": group, "o": actor}
	if value != "" {
		data["n"] = value
	}
	switch {
	case len(members) == 0:
	case contentType == 109 || contentType == 111 || contentType == 123:
		data["m"] = members[0]
	default:
		data["ms"] = members
	}
	return Content{ContentType: contentType, Binary: encode(data), Unflagged: true}
}

// Upload stores a made-up file of one of Wildfire's media types, and gives its URL.
type Upload func(r *rand.Rand, mediaType int32, name string) string

// nowhere gives URLs that lead to no file.
func nowhere(r *rand.Rand, mediaType int32, name string) string {
	return fmt.Sprintf("https://media.example.com/fs/%d/%016x/%s", mediaType, r.Uint64(), name)
}

// AllKinds gives one content of each type that Wildfire stores besides placeholders, for a message from a user to a peer.
// The notices are there only if a group is named.
func AllKinds(r *rand.Rand, upload Upload, from, peer, group string) []Content {
	if upload == nil {
		upload = nowhere
	}
	text := func() string { return sentence(r) }
	media := func(contentType, mediaType int32, label, name string, detail object) Content {
		c := Content{ContentType: contentType, Text: label, MediaType: mediaType, MediaURL: upload(r, mediaType, name)}
		if detail != nil {
			c.Detail = string(encode(detail))
		}
		return c
	}
	picture := media(imageType, 1, "[图片]", "picture.png", object{"w": 240, "h": 160})
	file := media(5, 4, "[文件] 季度报告.txt", "季度报告.txt", nil)
	file.Detail = strconv.Itoa(100 + r.IntN(9000))
	sticker := media(7, 7, "[动态表情]", "sticker.png", nil)
	sticker.Binary = encode(object{"x": 240, "y": 160})
	said := func(by string, c Content) Said {
		return Said{Mid: r.Int64N(1 << 59), From: by, At: siteFounded.Add(time.Duration(r.Int64N(int64(50_000 * time.Hour)))), Content: c}
	}
	pin, title, address := fmt.Sprintf("%06d", r.IntN(1e6)), text(), fmt.Sprint("https://news.example.com/", r.IntN(1e6))
	article := func() object {
		return object{"id": pin[:3], "cover": "", "title": text(), "digest": text(), "url": address}
	}
	kinds := []Content{
		{Text: "@" + peer + " " + text(), Mentions: []string{peer}},
		Reply(text(), said(peer, Content{Text: text()})),
		{ContentType: 9, Text: text()},
		{ContentType: 15, Text: text(), Detail: "stream-1"},
		picture, file, sticker,
		media(2, 2, "[语音]", "voice.wav", object{"duration": 1 + r.IntN(59)}),
		media(23, 2, "[对讲语音]", "talk.wav", object{"duration": 1 + r.IntN(59)}),
		media(6, 3, "[视频]", "video.y4m", object{"d": 1000, "duration": 1000}),
		{ContentType: 4, Text: "人民广场", Detail: string(encode(object{"lat": 31.2304, "long": 121.4737}))},
		Link(title, text(), address),
		{ContentType: 10, Detail: peer, Binary: encode(object{"t": 0, "n": peer, "d": chineseName(r), "p": "", "f": from})},
		Forward("聊天记录", said(from, Content{Text: text()}), said(peer, picture), said(peer, Forward("聊天记录", said(from, Content{Text: text()})))),
		{ContentType: 12, Push: "报销已通过", Detail: text(), Binary: encode(object{
			"remark": text(), "exName": "财务系统", "exUrl": address, "datas": []object{{"key": "金额", "value": strconv.Itoa(r.IntN(9000)), "color": "#173177"}},
		})},
		{ContentType: 13, Text: title, Binary: encode(object{"top": object{"title": title, "url": address}, "subArticles": []object{article(), article()}})},
		{ContentType: 17, Text: title, Binary: encode(object{"title": title, "desc": text(), "entries": []object{{"userId": peer, "content": text()}}})},
		{ContentType: 18, Text: title, Binary: encode(object{"title": title, "desc": text()})},
		{ContentType: 19, Text: title, Binary: encode(object{"title": title, "winningOptionTexts": []string{text()}})},
		{ContentType: 25, Text: text(), Detail: "周会", Binary: encode(object{"meetingId": "meeting-1"})},
		{ContentType: 31, Binary: encode(object{"u": r.Int64N(1 << 59), "t": 1}), Unflagged: true},
		{ContentType: 90, Detail: text()},
		{ContentType: 92, Unflagged: true},
		{ContentType: 93, Unflagged: true},
		Call(peer, pin),
		{ContentType: 401, Detail: "call-" + peer, Binary: []byte("1"), Unflagged: true},
		{ContentType: 402, Detail: "call-" + peer, Binary: encode(object{"r": 3}), Unflagged: true},
		{ContentType: 408, Detail: "meeting-1", Binary: encode(object{"t": "周会", "h": from, "s": siteFounded.Unix(), "p": pin, "pwd": strings.Repeat(pin[3:], 2)})},
		{ContentType: 1001, Push: "[红包]", Binary: encode(object{"amount": r.IntN(200), "note": text()})},
	}
	if group == "" {
		return kinds
	}
	for _, n := range notices {
		members := []string{peer}[:n.members]
		kinds = append(kinds, Notice(n.contentType, group, from, n.value, members...))
	}
	return append(kinds, Notice(112, group, from, picture.MediaURL))
}

var notices = []struct {
	contentType int32
	value       string
	members     int
}{
	{104, "项目组", 0}, {105, "", 1}, {106, "", 1}, {107, "", 0}, {108, "", 0}, {109, "", 1}, {110, "天枢项目组", 0}, {111, "小王", 1},
	{113, "1", 0}, {114, "2", 0}, {115, "0", 0}, {116, "1", 0}, {117, "1", 1}, {118, "1", 1}, {119, "0", 1}, {120, "", 1}, {121, "", 0},
	{122, "{}", 0}, {123, "{}", 1},
}

// anyKind gives a message one of AllKinds.
func anyKind(r *rand.Rand, upload Upload, m *Message, member string) {
	if m.Type == wildfire.Group {
		m.Content = pick(r, AllKinds(r, upload, m.From, member, m.Target))
	} else {
		m.Content = pick(r, AllKinds(r, upload, m.From, m.Target, ""))
	}
}
