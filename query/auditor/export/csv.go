package export

import (
	"cmp"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/conversation"
	"wfarchive/internal/localtime"
	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
	"wfarchive/schema/wildfire"
)

// Without a byte order mark Excel reads the local code page. The columns of the first line are for
// programs, and keep their place and meaning. Those of the second are for people, in their language and zone.
const csvHead = "\ufeffmid,time,conversation,line,sender,version,current,marks,content_type,text,media_url," +
	"local_time,time_zone,conversation_name,sender_name,recipients,kind,readable_text,remarks,edited_at,files,context\r\n"

// writeRows gives each version a row.
func writeRows(to io.Writer, m entry) error {
	number, style, sent := 0, m.Style(), m.SentAt()
	writeRow := func(v auditor.Version, current bool) error {
		number++
		remarks := m.Marks
		if !current || m.HasHistory() {
			remarks = append(slices.Clip(remarks), v.Heading(style, current))
		}
		cells := []string{
			strconv.FormatInt(m.Mid, 10), m.MessageDt, rawConversation(m.Message), strconv.Itoa(int(m.ConvLine)), m.SenderID,
			strconv.Itoa(number), strconv.FormatBool(current), rawMarks(m.Message), strconv.Itoa(int(v.ContentType)), rawText(v), v.Payload.RemoteMediaURL,

			sent.Format(time.DateTime), localtime.ZoneAt(sent), m.Where, m.SenderName, m.Addressees(), string(v.Kind), v.Text,
			strings.Join(remarks, style.Say(wording.Comma)), v.Edit(style), exportedNames(v), strconv.FormatBool(m.Context),
		}
		for i, text := range cells {
			cells[i] = cell(text)
		}
		_, err := io.WriteString(to, strings.Join(cells, ",")+"\r\n")
		return err
	}
	if err := m.earlier(func(v auditor.Version) error { return writeRow(v, false) }); err != nil {
		return err
	}
	return writeRow(m.Version, true)
}

// rawConversation names it as a query does, such as "chat alice,bob".
func rawConversation(m *auditor.Message) string {
	switch {
	case m.ConvTarget == "":
		return "unknown conversation"
	case m.ConvType == wildfire.Private:
		return "chat " + strings.ReplaceAll(m.ConvTarget, wildfire.PairSeparator, ",")
	default:
		return cmp.Or(conversation.Kinds[m.ConvType], "conversation") + " " + m.ConvTarget
	}
}

// rawMarks spells out its words, which must not follow a change of wording.
func rawMarks(m *auditor.Message) string {
	var marks []string
	mark := func(set bool, text string) {
		if set {
			marks = append(marks, text)
		}
	}
	mark(m.Edited, "edited")
	mark(m.Recalled, "recalled")
	mark(m.Hidden, "hidden")
	mark(m.Expired, "expired")
	mark(len(m.HiddenFor) > 0, "hidden for "+strings.Join(m.HiddenFor, " and "))
	mark(m.Recipient != "", "directed to "+m.Recipient)
	mark(len(m.Flags) > 0, "flagged for "+strings.Join(m.Flags, " and "))
	mark(m.Filtered, "filtered")
	return strings.Join(marks, ", ")
}

func rawText(v auditor.Version) string {
	if wildfire.IsPlaceholder(v.ContentType) {
		return cmp.Or(v.SearchableKey, v.Payload.Extra)
	}
	return cmp.Or(v.SearchableKey, v.Payload.SearchableContent, v.Payload.Content)
}

// A spreadsheet would run the first kind of text, and round the second or drop its zeros.
// An apostrophe counts too, so that removing one always gives the text back.
var notText = regexp.MustCompile(`^([\pZ\pC]*[=+\-@＝＋－＠]|['\t\r\n]|\s*(0\d+\.?\d*|\d*\.\d*0|\d[\d.]{11,}|[\d.]+[eE][+\-]?\d+)\s*$)`)

// cell always quotes, since some spreadsheets also split at semicolons and tabs.
func cell(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if notText.MatchString(text) {
		text = "'" + text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
