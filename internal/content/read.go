package content

import (
	"cmp"
	"regexp"
	"strings"
	"unicode/utf8"

	"wfarchive/schema/wildfire"
)

// maxDepth is how many forwards and recalls may lie around a message. Each level's base64 adds a
// third, so MySQL's 64 KB has room for about 20. One that lies deeper is shown as damaged.
const maxDepth = 24

// Read interprets a stored payload, whatever its bytes. Plain text costs no allocation.
// The result shares memory with data, which must not change while it is in use.
func Read(data []byte) (c Content) {
	var payload wildfire.MessageContent
	if payload.UnmarshalVTUnsafe(data) != nil {
		c.Kind = Unknown
		c.damage(data)
		return c
	}
	c.read(&payload, 0)
	return c
}

// ReadList interprets the file that holds all of a large forward.
func ReadList(list []byte) (c Content) {
	c.read(&wildfire.MessageContent{Type: forwardType, Data: list}, 0)
	return c
}

const (
	forwardType = 11
	plainType   = 1
	mentionsAll = 2
	// Apps put this before a file's name for search.
	fileLabel = "[文件] "
)

func (c *Content) read(p *wildfire.MessageContent, depth int) {
	c.Kind, c.Type, c.URL, c.searchable = KindOf(p.Type), p.Type, p.RemoteMediaUrl, p.SearchableContent
	c.Users, c.MentionsAll = p.MentionedTargets, p.MentionedType == mentionsAll
	if depth > 0 && (c.Kind == Image || c.Kind == Video || c.Kind == Location) {
		c.Thumbnail = p.Data
	}
	if c.Kind == Voice || c.Kind == Image || c.Kind == Video || c.Kind == Sticker {
		c.Text = caption(p.SearchableContent)
	}
	switch c.Kind {
	case Text:
		c.readText(p)
	case Voice:
		c.Duration = 1000 * c.object([]byte(p.Content)).number("duration")
	case Image:
		size := c.object([]byte(p.Content))
		c.Width, c.Height = size.number("w"), size.number("h")
	case Location:
		c.readLocation(p)
	case Attachment:
		c.Title, c.Size = strings.TrimPrefix(p.SearchableContent, fileLabel), number(p.Content)
	case Video:
		length := c.object([]byte(p.Content))
		c.Duration = cmp.Or(length.number("d"), length.number("duration"))
	case Sticker:
		size := c.object(p.Data)
		c.Width, c.Height = size.number("x"), size.number("y")
	case Link:
		link := c.object(p.Data)
		c.Title, c.Text, c.Address, c.Picture = p.SearchableContent, link.text("d"), link.text("u"), link.text("t")
	case Contact:
		c.readCard(p)
	case Forward:
		c.readForward(p, depth)
	case Notification:
		c.readNotification(p)
	case Articles:
		c.readArticles(p)
	case SignUp, Poll, PollResult:
		c.readPoll(p)
	case Minutes:
		c.Title, c.Text = p.Content, p.SearchableContent
	case Recall, Deletion:
		c.readPlaceholder(p, depth)
	case Tip:
		c.Text = cmp.Or(p.Content, p.SearchableContent)
	case Notice:
		c.readNotice(p)
	case Call:
		c.readCall(p)
	case Meeting:
		c.readMeeting(p)
	case Signal:
		c.readSignal(p)
	default:
		c.readUnknown(p)
	}
}

var label = regexp.MustCompile(`^\[\pL{1,12}\]$`)

// caption drops the fixed label, such as [图片], that apps send with media. Search finds any other text there, so it must show.
func caption(searchable string) string {
	if label.MatchString(searchable) {
		return ""
	}
	return searchable
}

func (c *Content) readText(p *wildfire.MessageContent) {
	c.Text = p.SearchableContent
	// Some robots put their words there. In streamed text it is an id.
	if c.Text == "" && c.Type == plainType {
		c.Text = p.Content
	}
	if quote := c.object(p.Data).child("quote"); quote != nil {
		c.Quote = &Item{
			Mid: quote.number("u"), Sender: quote.text("i"), SenderName: quote.text("n"),
			Content: Content{Kind: Text, Text: quote.text("d")},
		}
	}
}

func (c *Content) readLocation(p *wildfire.MessageContent) {
	c.Title = p.SearchableContent
	if at := c.object([]byte(p.Content)); at != nil {
		c.Place = &Place{decimal(at.text("lat"), 360), decimal(at.text("long"), 360)}
	}
}

var cardSubjects = map[int64]string{0: "user", 1: "group", 2: "chatroom", 3: "channel"}

func (c *Content) readCard(p *wildfire.MessageContent) {
	card := c.object(p.Data)
	c.Card = &Card{Of: cardSubjects[card.number("t")], ID: p.Content}
	c.Title, c.Text, c.Picture = card.text("d"), card.text("n"), card.text("p")
}

func (c *Content) readForward(p *wildfire.MessageContent, depth int) {
	c.Title = p.Content
	if depth >= maxDepth {
		c.Damaged = true
		return
	}
	for _, m := range c.object(p.Data).children("ms") {
		item := Item{Mid: m.number("uid"), Sender: m.text("from"), SentAt: m.number("serverTime")}
		item.Content.read(&wildfire.MessageContent{
			Type: int32(m.number("ctype")), SearchableContent: m.text("csc"), Content: m.text("cc"), Data: m.bytes("cbc"),
			PushContent: m.text("cpc"), Extra: m.text("ce"), RemoteMediaUrl: m.text("mru"),
			MentionedType: int32(m.number("cmt")), MentionedTargets: m.texts("cmts"),
		}, depth+1)
		c.Items = append(c.Items, item)
	}
	// Some apps copy the items' words here, those of a large forward's missing items too.
	if c.URL != "" || c.Items == nil {
		c.Text = p.SearchableContent
	}
}

func (c *Content) readPlaceholder(p *wildfire.MessageContent, depth int) {
	c.Actor, c.Target, c.Text = p.Content, number(string(p.Data)), p.SearchableContent
	if depth >= maxDepth {
		c.Damaged = true
		return
	}
	kept := c.object([]byte(p.Extra))
	if len(kept) == 0 {
		return
	}
	c.Original = &Item{Sender: kept.text("s"), SentAt: kept.number("ts")}
	c.Original.Content.read(&wildfire.MessageContent{
		Type: int32(kept.number("t")), SearchableContent: kept.text("sc"), Content: kept.text("c"), Data: kept.bytes("b"),
		Extra: kept.text("e"), RemoteMediaUrl: kept.text("mu"),
	}, depth+1)
}

func (c *Content) readNotification(p *wildfire.MessageContent) {
	data := c.object(p.Data)
	c.Title, c.Text, c.Address, c.Picture = p.PushContent, p.Content, data.text("exUrl"), data.text("exPortrait")
	for _, row := range data.children("datas") {
		c.addField(row.text("key"), row.text("value"))
	}
	c.addField("", data.text("remark"))
	c.addField("", data.text("exName"))
}

func (c *Content) readArticles(p *wildfire.MessageContent) {
	data := c.object(p.Data)
	for _, article := range append([]object{data.child("top")}, data.children("subArticles")...) {
		if article != nil {
			c.Items = append(c.Items, Item{Content: Content{
				Kind: Link, Title: article.text("title"), Text: article.text("digest"),
				Address: article.text("url"), Picture: article.text("cover"),
			}})
		}
	}
	if c.Items == nil {
		c.Title = p.SearchableContent
	}
}

func (c *Content) readPoll(p *wildfire.MessageContent) {
	data := c.object(p.Data)
	c.Title, c.Text = cmp.Or(data.text("title"), p.SearchableContent), data.text("desc")
	c.addField("", data.text("template"))
	for _, winner := range data.texts("winningOptionTexts") {
		c.addField("", winner)
	}
	for _, entry := range data.children("entries") {
		c.Items = append(c.Items, Item{
			Sender: entry.text("userId"), SentAt: entry.number("createdAt"), Content: Content{Kind: Text, Text: entry.text("content")},
		})
	}
}

func (c *Content) readCall(p *wildfire.MessageContent) {
	call := c.object(p.Data)
	c.Users, c.AudioOnly, c.Start = call.texts("ts"), call.number("a") > 0, call.number("c")
	if callee := call.text("t"); c.Users == nil && callee != "" {
		c.Users = []string{callee}
	}
	if end := call.number("e"); 0 < c.Start && c.Start < end {
		c.Duration = end - c.Start
	}
}

func (c *Content) readMeeting(p *wildfire.MessageContent) {
	meeting := c.object(p.Data)
	c.Title, c.Text, c.Actor = meeting.text("t"), meeting.text("d"), meeting.text("h")
	c.Start, c.AudioOnly = meeting.number("s"), meeting.number("a") > 0
	// The unit is the app's choice. In milliseconds this would be 1973, and in seconds the year 5138.
	if c.Start < 1e11 {
		c.Start *= 1000
	}
}

// readUnknown shows all the text that the payload has, under the payload's own names.
func (c *Content) readUnknown(p *wildfire.MessageContent) {
	c.Text = p.SearchableContent
	add := func(name string, part []byte) {
		if maySendSecrets(c.Type) {
			part = blankSecrets(part, 0)
		}
		if o, ok := parse(part); ok {
			c.addValues(name, map[string]any(o))
		} else if utf8.Valid(part) {
			c.addField(name, legible(part))
		} else {
			c.Size = int64(len(part))
		}
	}
	add("pushContent", []byte(p.PushContent))
	add("content", []byte(p.Content))
	add("binaryContent", p.Data)
	add("extra", []byte(p.Extra))
}
