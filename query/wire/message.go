// Package wire gives messages the JSON form that Wildfire's apps read.
package wire

import (
	"encoding/base64"
	"encoding/json"
	"strconv"

	"wfarchive/internal/match"
	"wfarchive/internal/web"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Message never holds a null, which Android would show as the text "null".
type Message struct {
	Mid int64 `json:"mid"`
	// MidStr is for JavaScript, whose numbers cannot hold a mid.
	MidStr        int64        `json:"midStr,string"`
	SenderID      string       `json:"senderId"`
	ConvType      int32        `json:"convType"`
	ConvTarget    string       `json:"convTarget"`
	ConvLine      int32        `json:"convLine"`
	ContentType   int32        `json:"contentType"`
	Payload       Payload      `json:"payload"`
	SearchableKey string       `json:"searchableKey"`
	UserID        string       `json:"userId"`
	MessageDt     string       `json:"messageDt"`
	Matches       []match.Span `json:"matches,omitempty"`
}

// Payload is a MessageContent.
type Payload struct {
	Type              int32    `json:"type"`
	SearchableContent string   `json:"searchableContent"`
	PushContent       string   `json:"pushContent"`
	PushData          string   `json:"pushData"`
	Content           string   `json:"content"`
	BinaryContent     string   `json:"binaryContent"`
	MediaType         int32    `json:"mediaType"`
	RemoteMediaURL    string   `json:"remoteMediaUrl"`
	MentionedType     int32    `json:"mentionedType"`
	MentionedTargets  []string `json:"mentionedTargets"`
	Extra             string   `json:"extra"`
}

// NewMessage renders a body for a user. A placeholder loses what it says of the original's content.
func NewMessage(shown schema.Conversation, body *schema.Body, user string) Message {
	message := Message{
		Mid: body.Mid, MidStr: body.Mid, SenderID: body.Sender, UserID: user,
		ConvType: shown.Type, ConvTarget: shown.Target, ConvLine: shown.Line,
		ContentType: body.ContentType, SearchableKey: body.SearchableKey, Payload: NewPayload(body.ContentType, body.Data),
		MessageDt: schema.MidTime(body.Mid).Format(web.TimeLayout),
	}
	if wildfire.IsPlaceholder(body.ContentType) {
		message.SearchableKey, message.Payload = "", placeholder(body.Mid, message.Payload)
	}
	return message
}

// NewPayload renders a stored payload whole. One that cannot be parsed is given as binaryContent.
func NewPayload(contentType int32, data []byte) Payload {
	var content wildfire.MessageContent
	if content.UnmarshalVTUnsafe(data) != nil {
		content = wildfire.MessageContent{Data: data}
	}
	return Payload{
		Type:              contentType,
		SearchableContent: content.SearchableContent,
		PushContent:       content.PushContent,
		PushData:          content.PushData,
		Content:           content.Content,
		BinaryContent:     base64.StdEncoding.EncodeToString(content.Data),
		MediaType:         content.MediaType,
		RemoteMediaURL:    content.RemoteMediaUrl,
		MentionedType:     content.MentionedType,
		MentionedTargets:  append([]string{}, content.MentionedTargets...),
		Extra:             content.Extra,
	}
}

// placeholder keeps only what an app needs to draw "X recalled a message":
// the operator, the mid, and the original's sender, time and type.
func placeholder(mid int64, whole Payload) Payload {
	// An admin can send a placeholder as a new message, which then names another.
	named, _ := base64.StdEncoding.DecodeString(whole.BinaryContent)
	if other, err := strconv.ParseInt(string(named), 10, 64); err == nil {
		mid = other
	}
	digits := strconv.AppendInt(nil, mid, 10)
	kept := Payload{
		Type: whole.Type, Content: whole.Content, MentionedTargets: []string{},
		BinaryContent: base64.StdEncoding.EncodeToString(digits),
	}
	if whole.PushData != "" {
		kept.PushData = `{"messageUid":` + string(digits) + `}`
	}
	var original struct {
		Sender *string `json:"s,omitempty"`
		Time   *int64  `json:"ts,omitempty"`
		Type   *int32  `json:"t,omitempty"`
	}
	if json.Unmarshal([]byte(whole.Extra), &original) == nil {
		extra, _ := json.Marshal(original)
		kept.Extra = string(extra)
	}
	return kept
}
