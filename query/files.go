package query

import (
	"context"
	"encoding/base64"
	"slices"
	"time"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/content"
	"wfarchive/internal/media"
	"wfarchive/internal/media/link"
	"wfarchive/query/history"
	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// awaitedFor is how long a reply is reused while one of its files may yet be kept.
const awaitedFor = 5 * time.Second

// shownFiles lists the files that a user is given with a body. A placeholder gives none.
func shownFiles(body *schema.Body) []content.File {
	if wildfire.IsPlaceholder(body.ContentType) {
		return nil
	}
	return slices.DeleteFunc(content.Read(body.Data).Files(), func(file content.File) bool { return file.Recalled })
}

// render has the kept files point to the archive, given its address. It returns every message, even with an error.
func (s *service) render(ctx context.Context, reading *history.Reading, user string, found []history.Message) ([]wire.Message, error) {
	messages, named := make([]wire.Message, len(found)), map[int][]content.File{}
	var mids []int64
	for i, message := range found {
		messages[i] = wire.NewMessage(message.Shown, message.Body, user)
		if s.publicURL == "" {
			continue
		}
		if files := shownFiles(message.Body); len(files) > 0 {
			named[i], mids = files, append(mids, message.Body.Mid)
		}
	}
	if len(mids) == 0 {
		return messages, nil
	}
	reading.Queries.Add(1)
	reading.ReuseUntil(link.Renewal(time.Now()))
	records, err := media.Of(ctx, s.files.Archive, mids)
	for i, files := range named {
		message, links := &messages[i], map[string]string{}
		for _, file := range files {
			record, known := media.Find(records[message.Mid], media.KeyOf(file.URL))
			if known && record.State != media.Kept && record.Due == 0 {
				continue
			}
			if path := s.linkTo(ctx, record, user, found[i].Shown); path != "" {
				links[file.URL] = s.publicURL + path
			} else {
				reading.ReuseUntil(time.Now().Add(awaitedFor))
			}
		}
		relink(&message.Payload, files, links)
	}
	return messages, err
}

// linkTo gives nothing for a file that cannot be served now. Its message is shown all the same, with Wildfire's URL.
func (s *service) linkTo(ctx context.Context, record media.Record, user string, shown schema.Conversation) string {
	if record.State != media.Kept {
		return ""
	}
	signer, err := s.files.Signer(ctx)
	if err != nil {
		return ""
	}
	return signer.Path(link.Grant{Mid: record.Mid, Key: record.Key, User: user, Shown: shown}, record.FileName())
}

func relink(payload *wire.Payload, files []content.File, links map[string]string) {
	if own, kept := links[payload.RemoteMediaURL]; kept {
		payload.RemoteMediaURL = own
	}
	if slices.ContainsFunc(files, func(file content.File) bool { return file.Path != "url" && links[file.URL] != "" }) {
		data, _ := base64.StdEncoding.DecodeString(payload.BinaryContent) // It was encoded here.
		payload.BinaryContent = base64.StdEncoding.EncodeToString(content.Relink(data, links))
	}
}

func (s *service) admitDownload(_ context.Context, _ *fiber.Ctx, grant link.Grant) error {
	return s.rates.allow(grant.User)
}

// showsFile reads the message as the user would now, so a link obeys all that a page does.
func (s *service) showsFile(ctx context.Context, grant link.Grant, record media.Record) (bool, error) {
	free, err := s.slots.take(ctx, grant.User, false, s.timeout)
	if err != nil {
		return false, err
	}
	defer free()
	reading, err := s.history.Read(ctx, grant.User)
	if err != nil {
		return false, err
	}
	scope := history.Scope{Type: &grant.Shown.Type, Line: &grant.Shown.Line, Target: grant.Shown.Target}
	page, err := reading.Page(history.Query{Scope: scope, Mids: schema.OnlyMid(grant.Mid), Limit: 1})
	if err != nil || len(page.Messages) == 0 {
		return false, err
	}
	return slices.ContainsFunc(shownFiles(page.Messages[0].Body), func(file content.File) bool { return file.URL == record.URL }), nil
}
