package importer

import (
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

// A row of the original is a timeline row joined with its own copy of the body.
type row struct {
	superGroup                  bool
	mid                         uint64
	owner, sender, target       string
	convType, line, contentType int32
	content, searchableKey      string
}

// events splits the row in two again. The original did not keep the body's
// conversation, so it is taken from the timeline row.
func (r *row) events() (*schema.Body, *schema.Delivery, error) {
	data, err := base64.StdEncoding.DecodeString(r.content)
	if err != nil {
		return nil, nil, errors.New("content_data is not Base64")
	}
	body := &schema.Body{
		Mid: int64(r.mid), Version: schema.ImportedVersion, Sender: r.sender,
		ContentType: r.contentType, Data: data, SearchableKey: r.searchableKey,
	}
	body.Normalize()
	delivery := &schema.Delivery{
		Mid: body.Mid, Version: schema.ImportedVersion, SuperGroup: r.superGroup,
		ConvType: r.convType, ConvTarget: r.target, ConvLine: r.line, ContentType: r.contentType,
	}
	if !r.superGroup {
		delivery.User = r.owner
	}
	if delivery.Normalize(); !delivery.Resolved() {
		delivery.ResolveBy(body)
	}
	if delivery.Resolved() {
		body.ConvType, body.ConvTarget, body.ConvLine = delivery.ConvType, delivery.ConvTarget, delivery.ConvLine
	}
	return body, delivery, nil
}

// deadLetter keeps the row whole. Its id follows from its content, so a second import adds none.
func (r *row) deadLetter(table string, flaw error) archive.DeadLetter {
	value := fmt.Appendf(nil, archive.ImportedLetterHead+" conv_type=%d conv_target=%q conv_line=%d content_type=%d content_data=%q searchable_key=%q",
		r.mid, r.owner, r.sender, r.convType, r.target, r.line, r.contentType, r.content, r.searchableKey)
	return archive.DeadLetter{ID: fmt.Sprintf("import/%s/%d/%x", table, r.mid, xxhash.Sum64(value)), Key: r.owner, Value: value, Error: flaw.Error()}
}
