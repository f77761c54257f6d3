package export

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"strings"
	"time"

	"wfarchive/internal/conversation"
	"wfarchive/internal/localtime"
	"wfarchive/internal/people"
	"wfarchive/internal/seal"
	"wfarchive/internal/wording"
)

//go:embed transcript.css
var styleSheet string

const pageHead = `<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src 'self' file: data:; media-src 'self' file:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
`

// writeCover begins every part of a transcript, since one may be printed alone.
func writeCover(to io.Writer, e *Export) error {
	m := &e.manifest
	h := markup{Language: m.Request.Language}
	title := h.Say(wording.Transcript)
	if len(m.Files) > 0 {
		title = h.Say(wording.TranscriptPart, fmt.Sprint(len(m.Files)+1))
	}
	h.add("<!doctype html>\n<html lang=\"", h.Say(wording.LanguageTag), "\">\n<head>\n"+pageHead)
	h.add("<title>", title, "</title>\n<style>\n"+styleSheet+"</style>\n</head>\n<body>\n")
	h.add(`<section class="cover"><h1>`, title, "</h1>\n<dl>\n")
	h.addWhose(m.Request, m.About)
	h.addWhat(m.Request, e.zone)
	started := m.StartedAt.In(e.zone)
	h.addFact(wording.TimeZone, localtime.ZoneAt(started))
	h.addFact(wording.ExportedBy, m.By)
	h.addFact(wording.ExportedAt, localtime.Stamp(started))
	h.addFact(wording.ArchiveID, m.Archive)

	h.add("</dl>\n<h2>", h.Say(wording.HowToCheck), "</h2>\n")
	if key := e.archive.Receipts.Key; key != nil {
		h.add("<p>", h.Say(wording.Signed, ManifestName), "</p>")
		h.add("<code>", h.Say(wording.CheckCommand), "</code>")
		h.add("<p>", h.Say(wording.WhichKey), "</p>")
		h.add("<code>", seal.FormatPublicKey(key.Public()), "</code>\n")
	} else {
		h.add("<p>", h.Say(wording.Unsigned, ManifestName), "</p>\n")
	}
	h.add("<h2>", h.Say(wording.HowToRead), "</h2>\n<ul>\n")
	for _, advice := range wording.Reading {
		h.add("<li>", h.Say(advice), "</li>\n")
	}
	h.WriteString("</ul></section>\n")
	return h.flush(to)
}

// addFact leaves out one that has no value.
func (h *markup) addFact(name wording.Phrase, value string) {
	if value != "" {
		h.add("<dt>", h.Say(name), "</dt>")
		h.add("<dd>", value, "</dd>\n")
	}
}

// addWhose takes the parties in their order: the user, the sender, and then those of the conversation.
func (h *markup) addWhose(r Request, about []people.Party) {
	names := people.Labels(about)
	if len(names) == 0 {
		h.addFact(wording.Person, h.Say(wording.Everyone))
	}
	if r.User != "" {
		h.addFact(wording.Person, h.Say(wording.Directions[strings.ToLower(r.Direction)], names[0]))
		names = names[1:]
	}
	if r.Sender != "" {
		h.addFact(wording.Sender, names[0])
		names = names[1:]
	}
	if asked, _ := r.Parse(); len(names) > 0 {
		h.addFact(wording.Conversation, h.Say(wording.Conversations[conversation.Kinds[asked.Type]], h.List(names)))
	}
}

func (h *markup) addWhat(r Request, zone *time.Location) {
	h.addFact(wording.Query, r.Terms)
	h.addFact(wording.Words, r.Words)
	var kinds, period []string
	for kind := range strings.SplitSeq(strings.ToLower(r.Kind), ",") {
		kinds = append(kinds, cmp.Or(h.Say(wording.Kinds[strings.TrimSpace(kind)]), kind))
	}
	h.addFact(wording.KindsAsked, h.List(kinds))
	if r.Flagged {
		h.addFact(wording.WatchWords, h.Say(wording.OnlyFlagged))
	}
	h.addFact(wording.Review, h.Say(wording.Reviews[r.Review]))
	if !r.From.IsZero() {
		period = append(period, h.Say(wording.Since, localtime.Stamp(r.From.In(zone))))
	}
	if !r.To.IsZero() {
		period = append(period, h.Say(wording.Before, localtime.Stamp(r.To.In(zone))))
	}
	h.addFact(wording.Period, cmp.Or(strings.Join(period, "\n"), h.Say(wording.AllDates)))
	if r.Context > 0 {
		h.addFact(wording.Context, h.Say(wording.ContextAsked, fmt.Sprint(r.Context)))
	}
	if r.NoFiles {
		h.addFact(wording.Files, h.Say(wording.FilesLeftOut))
	} else {
		h.addFact(wording.Files, h.Say(wording.FilesBeside, mediaFolder))
	}
}

// writeClosing says where the transcript goes on, or sums it up.
func writeClosing(to io.Writer, e *Export) error {
	m := &e.manifest
	h := markup{Language: m.Request.Language}
	if m.FinishedAt.IsZero() {
		h.add("<footer><h2>", h.Say(wording.GoesOn, e.fileName(len(m.Files)+1)), "</h2>")
	} else {
		count := fmt.Sprint(m.Messages)
		if m.Context > 0 {
			count = h.Say(wording.WithContext, count, fmt.Sprint(m.Context))
		}
		h.add("<footer><h2>", h.Say(wording.TheEnd), "</h2>\n<dl>\n")
		h.addFact(wording.Messages, count)
		if !m.Request.NoFiles {
			h.addFact(wording.Files, fmt.Sprint(len(e.hasMedia)))
		}
		h.addFact(wording.Notes, strings.Join(m.Notes, "\n"))
		h.WriteString("</dl>")
	}
	h.WriteString("</footer>\n</body>\n</html>\n")
	return h.flush(to)
}
