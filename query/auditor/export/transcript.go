package export

import (
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"wfarchive/internal/content"
	"wfarchive/internal/localtime"
	"wfarchive/internal/people"
	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
)

// markup builds HTML. A template would take twice as long as all the rest of an export.
type markup struct {
	strings.Builder
	wording.Language
}

// add writes a text between tags. It is the only way in for a text, and escapes it.
func (h *markup) add(before, text, after string) {
	h.WriteString(before)
	h.WriteString(template.HTMLEscapeString(strings.ToValidUTF8(text, "\ufffd")))
	h.WriteString(after)
}

// addAny adds nothing for an empty text.
func (h *markup) addAny(before, text, after string) {
	if text != "" {
		h.add(before, text, after)
	}
}

func (h *markup) flush(to io.Writer) error {
	_, err := io.WriteString(to, h.String())
	h.Reset()
	return err
}

// article is one message of a transcript. It shows addresses as text: a transcript links to, and loads, only the files beside it.
type article struct {
	markup
	style   content.Style
	noFiles bool
}

func writeArticle(to io.Writer, m entry) error {
	a := article{style: m.Style(), noFiles: m.noFiles}
	a.Language = a.style.Language
	if m.first {
		heading := m.Where
		if m.ConvLine != 0 {
			heading = a.Say(wording.OnLine, heading, fmt.Sprint(m.ConvLine))
		}
		a.add("<h2>", heading, "</h2>\n")
	}
	a.addHeader(m.Message)
	err := m.earlier(func(v auditor.Version) error {
		a.add(`<div class="version earlier"><small>`, v.Heading(a.style, false), "</small>")
		a.addVersion(v)
		a.WriteString("</div>")
		return a.flush(to)
	})
	if err != nil {
		return err
	}
	a.WriteString(`<div class="version">`)
	if m.HasHistory() {
		a.add("<small>", m.Heading(a.style, true), "</small>")
	}
	a.addVersion(m.Version)
	a.WriteString("</div></article>\n")
	return a.flush(to)
}

func (a *article) addHeader(m *auditor.Message) {
	opening, marks := "<article>", m.Marks
	if m.Context {
		opening, marks = `<article class="context">`, append([]string{a.Say(wording.AsContext)}, marks...)
	}
	a.add(opening+"<header><b>", m.From, "</b>")
	if m.SenderAlias != "" {
		a.add(" <small>", a.Say(wording.Alias, people.OnOneLine(m.SenderAlias)), "</small>")
	}
	a.add(" <time>", localtime.Stamp(m.SentAt()), "</time>")
	for _, mark := range marks {
		a.add(" <mark>", mark, "</mark>")
	}
	a.add(" <small>", a.Say(wording.Number, strconv.FormatInt(m.Mid, 10)), "</small></header>")
}

func (a *article) addVersion(v auditor.Version) {
	if v.Parts == nil {
		a.add("<p>", v.Text, "</p>")
		return
	}
	parts, files := *v.Parts, map[string]auditor.File{}
	if slices.Contains([]content.Kind{content.Image, content.Video, content.Location}, parts.Kind) {
		parts.Thumbnail, _ = base64.StdEncoding.DecodeString(v.Payload.BinaryContent)
	}
	for _, file := range v.Files {
		files[file.Path] = file
	}
	a.addContent(&parts, "", files)
	for _, file := range v.Files {
		if file.Path == "" {
			a.addFile(file)
		}
	}
}

// addContent puts each file where the content at a path names it.
func (a *article) addContent(c *content.Content, path string, files map[string]auditor.File) {
	a.addAny("<small>", c.Heading(a.style), "</small>")
	a.addAny("<p>", c.Words(a.style), "</p>")
	if own := files[path+"url"]; !a.noFiles && (own.Exported == "" || c.Kind != content.Image) {
		a.addPreview(c.Thumbnail)
	}
	for _, field := range []string{"url", "picture"} {
		if file, named := files[path+field]; named {
			a.addFile(file)
		}
	}
	for at, item := range c.Inner() {
		a.WriteString("<blockquote>")
		a.addAny("<small>", item.Byline(a.style), "</small>")
		a.addContent(&item.Content, path+at, files)
		a.WriteString("</blockquote>")
	}
}

// addPreview says what it shows, since a sender's thumbnail need not be like the file.
func (a *article) addPreview(picture []byte) {
	if len(picture) == 0 {
		return
	}
	if kind := http.DetectContentType(picture); kind == "image/jpeg" || kind == "image/png" {
		a.add(`<img alt="" src="data:`+kind+";base64,", base64.StdEncoding.EncodeToString(picture), `">`)
		a.add("<small>", a.Say(wording.Preview), "</small>")
	}
}

func (a *article) addFile(file auditor.File) {
	if file.Exported == "" {
		a.add("<small>", people.OnOneLine(file.URL), "</small>")
		if file.File == nil {
			a.add("<mark>", a.Say(wording.FileNotKept), "</mark>")
		}
		return
	}
	switch family, _, _ := strings.Cut(file.Type, "/"); {
	case !file.Playable():
	case family == "image":
		a.add(`<img alt="" src="`, file.Exported, `">`)
	default:
		a.add("<"+family+` controls preload="none" src="`, file.Exported, `"></`+family+">")
	}
	if file.Path == "" {
		a.add("<p>", people.OnOneLine(file.Name), "</p>")
	}
	// On paper, the name is the only way to the file.
	a.add(`<small><a href="`, file.Exported, `">`)
	a.add("", file.Exported, "</a></small>")
}
