package export

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"strconv"
	"strings"

	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
)

// eachEarlier visits all of a message's earlier versions, which need not fit in memory together.
type eachEarlier func(visit func(auditor.Version) error) error

// entry is a message on its way into a file.
type entry struct {
	*auditor.Message
	earlier eachEarlier
	// first is set if it is the first of its file or of its conversation.
	first    bool
	language wording.Language
}

type format struct {
	head, foot string
	message    func(to io.Writer, e entry) error
	// perFile is what the format's usual reader opens with ease.
	perFile int64
}

//go:embed transcript.html
var transcriptHead string

var formats = map[string]format{
	"jsonl": {message: writeLine, perFile: 100_000},
	"csv": {
		// Without a byte order mark Excel reads the local code page.
		head:    "\ufeffmid,time,conversation,line,sender,version,current,marks,content_type,text,media_url,kind,edited_at,files,sender_name,conversation_name\r\n",
		message: writeRows, perFile: 100_000,
	},
	"html": {head: transcriptHead, foot: "</body>\n</html>\n", message: writeArticle, perFile: 10_000},
}

// writeLine writes the message with no earlier versions, and those into its empty list.
func writeLine(to io.Writer, m entry) error {
	// Inside a string the quotes would be escaped, so this can only be the field.
	const list = `"earlier":[`
	alone := *m.Message
	alone.Earlier, alone.Omitted = []auditor.Version{}, 0
	line, err := encodeLine(&alone)
	if err != nil {
		return err
	}
	inList := bytes.LastIndex(line, []byte(list)) + len(list)
	if _, err := to.Write(line[:inList]); err != nil {
		return err
	}
	separator := ""
	err = m.earlier(func(v auditor.Version) error {
		encoded, err := encodeLine(v)
		if err == nil {
			_, err = fmt.Fprintf(to, "%s%s", separator, bytes.TrimSpace(encoded))
		}
		separator = ","
		return err
	})
	if err == nil {
		_, err = to.Write(line[inList:])
	}
	return err
}

func encodeLine(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}

// writeRows gives each version a row.
func writeRows(to io.Writer, m entry) error {
	number := 0
	writeRow := func(v auditor.Version, current bool) error {
		number++
		var row strings.Builder
		for _, text := range []string{
			strconv.FormatInt(m.Mid, 10), m.MessageDt, m.WhereByID(m.language), strconv.Itoa(int(m.ConvLine)), m.SenderID,
			strconv.Itoa(number), strconv.FormatBool(current), strings.Join(m.Marks, m.language.Say(wording.Comma)),
			strconv.Itoa(int(v.ContentType)), v.Text, v.Payload.RemoteMediaURL, string(v.Kind), v.EditedAt, exportedNames(v), m.SenderName,
		} {
			row.WriteString(cell(text) + ",")
		}
		row.WriteString(cell(m.Where) + "\r\n")
		_, err := io.WriteString(to, row.String())
		return err
	}
	if err := m.earlier(func(v auditor.Version) error { return writeRow(v, false) }); err != nil {
		return err
	}
	return writeRow(m.Version, true)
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

// markup builds HTML. A template would take twice as long as all the rest of an export.
type markup struct{ strings.Builder }

// add writes a text between tags. It is the only way in for a text, and escapes it.
func (h *markup) add(before, text, after string) {
	h.WriteString(before)
	h.WriteString(template.HTMLEscapeString(strings.ToValidUTF8(text, "\ufffd")))
	h.WriteString(after)
}

func (h *markup) flush(to io.Writer) error {
	_, err := io.WriteString(to, h.String())
	h.Reset()
	return err
}

// writeArticle shows addresses as text: a transcript links to, and loads, only the files beside it.
func writeArticle(to io.Writer, m entry) error {
	var h markup
	if m.first {
		heading := m.Where
		if m.ConvLine != 0 {
			heading = m.language.Say(wording.OnLine, heading, fmt.Sprint(m.ConvLine))
		}
		h.add("<h2>", heading, "</h2>\n")
	}
	h.add("<article><header><b>", m.From, "</b>")
	h.add(" <time>", m.MessageDt, "</time>")
	h.add(" <span>", strconv.FormatInt(m.Mid, 10), "</span>")
	h.add(" <span>", m.language.Say(wording.Kinds[string(m.Kind)]), "</span>")
	for _, mark := range m.Marks {
		h.add(" <mark>", mark, "</mark>")
	}
	h.WriteString("</header>")
	err := m.earlier(func(v auditor.Version) error {
		h.add("<blockquote><span>", v.Heading(m.language, false), "</span>")
		h.add("<p>", v.Text, "</p>")
		h.addFiles(v, m.language)
		h.WriteString("</blockquote>")
		return h.flush(to)
	})
	if err != nil {
		return err
	}
	if m.HasHistory() {
		h.add("<span>", m.Heading(m.language, true), "</span>")
	}
	h.add("<p>", m.Text, "</p>")
	h.addFiles(m.Version, m.language)
	h.WriteString("</article>\n")
	return h.flush(to)
}
