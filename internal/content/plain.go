package content

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/localtime"
	"wfarchive/internal/wording"
)

// Style says how content is put into words. The zero value is English, with ids for names.
type Style struct {
	wording.Language
	// NameOf, if set, gives what to call a user.
	NameOf func(id string) string
	// Zone is that of times. Without it they are in UTC.
	Zone *time.Location
}

// Local gives a time in the style's zone.
func (s Style) Local(t time.Time) time.Time { return t.In(cmp.Or(s.Zone, time.UTC)) }

// Moment puts Unix milliseconds into words. Zero has none.
func (s Style) Moment(millis int64) string {
	if millis <= 0 {
		return ""
	}
	return localtime.Stamp(s.Local(time.UnixMilli(millis)))
}

// Name gives what to call a user.
func (s Style) Name(id string) string {
	switch {
	case id == "":
		return s.Say(wording.Someone)
	case s.NameOf == nil:
		return id
	default:
		return s.NameOf(id)
	}
}

// Names gives what to call each of some users.
func (s Style) Names(ids []string) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = s.Name(id)
	}
	return names
}

func (s Style) users(ids []string) string { return cmp.Or(s.List(s.Names(ids)), s.Name("")) }

// OnlyText reports whether Text is all that it says.
func (c Content) OnlyText() bool {
	return c.Kind == Text && c.Quote == nil && !c.Damaged && c.URL == "" && c.Users == nil && !c.MentionsAll
}

// PlainText puts the content into words. Plain text is just itself. Any other kind has a
// label in brackets, and what is inside it follows on lines that begin with "> ".
func (c Content) PlainText(style Style) string {
	if c.OnlyText() {
		return c.Text
	}
	return strings.Join(c.plainLines(style), "\n")
}

// Heading gives the kind and the details, as "File, 4096 bytes". Text has none.
func (c *Content) Heading(s Style) string {
	return join(s.Say(wording.Comma), append([]string{c.label(s)}, c.details(s)...)...)
}

// Words gives what the sender wrote, without its files and what is inside it.
func (c *Content) Words(s Style) string {
	parts := []string{c.Title, c.Text, c.Address}
	for _, field := range c.Fields {
		parts = append(parts, join(s.Say(wording.Colon), field.Name, field.Value))
	}
	return join("\n", parts...)
}

func (c *Content) plainLines(s Style) []string {
	heading := c.Heading(s)
	if heading != "" {
		heading = "[" + heading + "]"
	}
	parts := []string{c.Words(s), c.URL}
	if c.Type == portraitChanged {
		parts = append(parts, c.Picture)
	}
	lines := strings.Split(join(" ", heading, join("\n", parts...)), "\n")
	for _, item := range c.inner() {
		lines = append(lines, item.plainLines(s)...)
	}
	return lines
}

// Byline says, on one line, who is claimed to have sent the item and when.
func (item *Item) Byline(s Style) string {
	who := item.SenderName
	if item.Sender != "" {
		who = s.Name(item.Sender)
		if item.SenderName != "" && !strings.HasPrefix(who, item.SenderName) {
			who = item.SenderName + " (" + who + ")"
		}
	}
	return legible([]byte(join(s.Say(wording.Comma), who, s.Moment(item.SentAt))))
}

// plainLines indents all lines but the first, so that no text can pass for another sender's item.
func (item *Item) plainLines(s Style) []string {
	lines := item.Content.plainLines(s)
	lines[0] = "> " + join(s.Say(wording.Colon), item.Byline(s), lines[0])
	for i := 1; i < len(lines); i++ {
		lines[i] = ">   " + lines[i]
	}
	return lines
}

func (c *Content) label(s Style) string {
	switch c.Kind {
	case Text:
		return ""
	case Notice, Signal:
		return s.Say(wording.Events[string(c.Event)], s.Name(c.Actor), s.users(c.Users))
	case Recall:
		return c.withdrawal(s, wording.Recalls, wording.RecallsAnother)
	case Deletion:
		return c.withdrawal(s, wording.Deletes, wording.DeletesAnother)
	case Contact:
		return s.Say(wording.Cards[c.Card.Of], c.Card.ID)
	case Call:
		if c.AudioOnly {
			return s.Say(wording.VoiceCall, s.users(c.Users))
		}
		return s.Say(wording.VideoCall, s.users(c.Users))
	case Unknown:
		return s.Say(wording.UnknownType, fmt.Sprint(c.Type))
	default:
		return s.Say(wording.Kinds[string(c.Kind)])
	}
}

func (c *Content) withdrawal(s Style, ofItself, ofAnother wording.Phrase) string {
	if c.Target == 0 {
		return s.Say(ofItself, s.Name(c.Actor))
	}
	return s.Say(ofAnother, s.Name(c.Actor), fmt.Sprint(c.Target))
}

func (c *Content) details(s Style) (details []string) {
	add := func(has bool, phrase wording.Phrase, fillings ...string) {
		if has {
			details = append(details, s.Say(phrase, fillings...))
		}
	}
	if c.Kind == Meeting {
		add(c.Actor != "", wording.HostedBy, s.Name(c.Actor))
	}
	add(c.Kind == Forward && c.URL != "", wording.RestInFile)
	if c.Place != nil {
		add(true, wording.Coordinates, digits(c.Place.Latitude), digits(c.Place.Longitude))
	}
	if c.Width > 0 && c.Height > 0 {
		details = append(details, fmt.Sprintf("%d×%d", c.Width, c.Height))
	}
	add(c.Size > 0, wording.Bytes, fmt.Sprint(c.Size))
	details = append(details, s.Moment(c.Start))
	const second, minute = 1000, 60_000
	add(c.Duration >= minute, wording.Minutes, fmt.Sprint(c.Duration/minute), fmt.Sprint(c.Duration%minute/second))
	add(0 < c.Duration && c.Duration < minute, wording.Seconds, digits(float64(c.Duration)/second))
	add(c.Damaged, wording.Damaged)
	return details
}

func digits(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }

// join leaves out empty parts.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
