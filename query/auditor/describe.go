package auditor

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/content"
	"wfarchive/internal/conversation"
	"wfarchive/internal/people"
	"wfarchive/internal/web"
	"wfarchive/internal/wording"
	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// read fills in all of a version that needs no wording.
func (v *Version) read(body *schema.Body) {
	c := content.Read(body.Data)
	v.body, v.Kind, v.Text = body, c.Kind, c.Text
	v.Payload = wire.NewPayload(body.ContentType, c.WithoutSecrets(body.Data))
	v.BeforeFilter = body.Filtered()
	if body.EditedAt != 0 {
		v.EditedAt = time.UnixMilli(body.EditedAt).UTC().Format(web.TimeLayout)
	}
	if c.OnlyText() {
		// Search finds a message by its key too, so a payload with no text must not read as blank.
		v.Text = cmp.Or(v.Text, body.SearchableKey)
		return
	}
	parts := c
	if parts.Kind == content.Unknown {
		parts.Type, parts.Text = body.ContentType, cmp.Or(parts.Text, body.SearchableKey)
	}
	if parts.Target == body.Mid {
		parts.Target = 0
	}
	v.Parts = &parts
}

// standsIn reports whether the version is the placeholder of its own message. An
// admin can also send one as a new message, which then names another.
func (v *Version) standsIn() bool {
	return wildfire.IsPlaceholder(v.ContentType) && v.Parts != nil && v.Parts.Target == 0
}

// describe puts the version into words.
func (v *Version) describe(style content.Style) {
	if v.Parts != nil {
		v.Text = v.Parts.PlainText(style)
	}
}

// Edit says when an edit or a recall wrote the version, or is empty.
func (v *Version) Edit(style content.Style) string { return style.Moment(v.body.GetEditedAt()) }

// Heading says what sets a version apart from the others of its message.
func (v *Version) Heading(style content.Style, current bool) string {
	heading := style.Say(wording.Earlier)
	switch {
	case v.BeforeFilter:
		return style.Say(wording.BeforeFilter)
	case current:
		heading = style.Say(wording.Current)
	}
	switch {
	case v.EditedAt == "":
		return heading
	case wildfire.IsPlaceholder(v.ContentType):
		return heading + style.Say(wording.Comma) + style.Say(wording.WithdrawnAt, v.Edit(style))
	default:
		return heading + style.Say(wording.Comma) + style.Say(wording.EditedAt, v.Edit(style))
	}
}

// Style has the language, the zone and the names in which the message was put into words.
func (m *Message) Style() content.Style { return m.style }

// SentAt is in the zone of its Style.
func (m *Message) SentAt() time.Time { return m.style.Local(schema.MidTime(m.Mid)) }

// Addressees names whom the message was sent to. It is empty if that is a whole group, channel or chatroom.
func (m *Message) Addressees() string {
	switch {
	case m.ConvType == wildfire.Private && len(m.Recipients) == 0 && m.addressed() != "":
		return m.style.Name(m.addressed())
	case m.Recipient != "" || len(m.Recipients) > 0:
		return m.recipientList(m.style)
	default:
		return ""
	}
}

// HasHistory reports whether the current version needs a heading.
func (m *Message) HasHistory() bool { return len(m.Earlier)+m.Omitted > 0 || m.EditedAt != "" }

// describe puts the message into words, once all else is known of it.
func (m *Message) describe(style content.Style) {
	style = m.named(style)
	m.style = style
	m.Version.describe(style)
	for i := range m.Earlier {
		m.Earlier[i].describe(style)
	}
	m.Where, m.Marks = m.where(style), m.marks(style)
}

// addressed is whom a private message was sent to: the sender for a multicast, and "alice|bob" for a robot's reply into that chat.
func (m *Message) addressed() string { return rowOf(m, m.SenderID).ShownTarget }

func (m *Message) where(style content.Style) string {
	switch {
	case m.ConvTarget == "":
		return style.Say(wording.UnknownConversation)
	case m.ConvType != wildfire.Private:
		return style.Say(wording.Conversations[conversation.Kinds[m.ConvType]], people.Label(m.ConvName, m.ConvTarget))
	case len(m.Recipients) > 0 && m.addressed() == m.SenderID:
		return style.Say(wording.Multicast, style.Name(m.SenderID))
	case len(m.People) > 0:
		return style.Say(wording.Conversations["chat"], style.List(style.Names(m.chatUsers())))
	default:
		// Bare ids are written as a query takes them.
		return style.Say(wording.Conversations["chat"], strings.Join(m.chatUsers(), ","))
	}
}

// chatUsers splits the pair at the sender, since an id may hold the separator.
func (m *Message) chatUsers() []string {
	other := m.addressed()
	switch {
	case len(m.Recipients) == 2:
		return m.Recipients
	case other == "":
		return strings.SplitN(m.ConvTarget, wildfire.PairSeparator, 2)
	case m.ConvTarget == other+wildfire.PairSeparator+m.SenderID:
		return []string{other, m.SenderID}
	default:
		return []string{m.SenderID, other}
	}
}

func (m *Message) marks(style content.Style) []string {
	marks := []string{}
	mark := func(set bool, phrase wording.Phrase, listed ...string) {
		if set {
			marks = append(marks, style.Say(phrase, strings.Join(listed, style.Say(wording.And))))
		}
	}
	mark(m.BeforeFilter, wording.Stopped)
	mark(m.Filtered && !m.BeforeFilter, wording.Filtered)
	mark(m.Edited, wording.Edited)
	switch {
	case !m.standsIn() || m.Parts.Actor == "" || m.Parts.Actor == m.SenderID:
		mark(m.Recalled, wording.Recalled)
	case m.Kind == content.Deletion:
		mark(true, wording.DeletedBy, style.Name(m.Parts.Actor))
	default:
		mark(true, wording.RecalledBy, style.Name(m.Parts.Actor))
	}
	mark(m.Hidden, wording.Hidden)
	mark(m.Expired, wording.Expired)
	mark(len(m.HiddenFor) > 0, wording.HiddenFor, style.Names(m.HiddenFor)...)
	switch {
	case m.directedInVain():
		mark(true, wording.DirectedInVain, style.Name(m.Recipient))
	case m.Recipient != "":
		mark(true, wording.DirectedTo, m.recipientList(style))
	case len(m.Recipients) > 0:
		mark(true, wording.SentTo, m.recipientList(style))
	}
	mark(len(m.Flags) > 0, wording.FlaggedFor, m.Flags...)
	return marks
}

func (m *Message) recipientList(style content.Style) string {
	switch {
	case len(m.Recipients) == 0:
		return style.Name(m.Recipient)
	case m.RecipientsOmitted > 0:
		return style.Say(wording.AndMore, style.List(style.Names(m.Recipients)), strconv.Itoa(m.RecipientsOmitted))
	default:
		return style.List(style.Names(m.Recipients))
	}
}
