// Package content interprets Wildfire's payloads. It is the only place that does,
// so search, watch words, files, exports and the console agree on what a message says.
//
// All that it gives is for auditors: a recall's reading holds the original. Users are
// given the stored payload, and their search matches only a body's searchable key.
package content

import "cmp"

// Content is the reading of one payload. Its parts hold no wording of ours, so they can
// be drawn in any language. Times are Unix milliseconds.
type Content struct {
	Kind Kind `json:"kind"`
	// Event says what a notice or a call signal reports.
	Event Event `json:"event,omitempty"`
	// Type is Wildfire's content type. A quote, an entry and an article have none.
	Type int32 `json:"type,omitempty"`
	// Damaged means that some of it could not be read. Fields then holds the text of that part.
	Damaged bool `json:"damaged,omitempty"`

	Title string `json:"title,omitempty"`
	Text  string `json:"text,omitempty"`
	// Address is where a link leads.
	Address string  `json:"address,omitempty"`
	Fields  []Field `json:"fields,omitempty"`

	// URL is the attached file, or a large forward's whole list.
	URL string `json:"url,omitempty"`
	// Picture is the address of a cover or a portrait.
	Picture string `json:"picture,omitempty"`
	// Thumbnail is set only inside another message, since a payload's own is its binary content.
	Thumbnail []byte `json:"thumbnail,omitempty"`
	Size      int64  `json:"size,omitempty"`
	Width     int64  `json:"width,omitempty"`
	Height    int64  `json:"height,omitempty"`
	// Duration is in milliseconds.
	Duration int64  `json:"duration,omitempty"`
	Place    *Place `json:"place,omitempty"`
	Card     *Card  `json:"card,omitempty"`

	// Actor is who recalled, deleted, changed the group or hosts the meeting.
	Actor string `json:"actor,omitempty"`
	// Users are whom it mentions, calls or acts on.
	Users       []string `json:"users,omitempty"`
	MentionsAll bool     `json:"mentionsAll,omitempty"`
	// Target is the message that it recalls, deletes or marks.
	Target    int64 `json:"target,string,omitempty"`
	Start     int64 `json:"start,omitempty"`
	AudioOnly bool  `json:"audioOnly,omitempty"`

	Quote *Item `json:"quote,omitempty"`
	// Original is what a recall keeps of the message that it replaced.
	Original *Item `json:"original,omitempty"`
	// Items are the messages of a forward, the entries of a sign-up list, or articles.
	Items []Item `json:"items,omitempty"`

	// searchable is the payload's own text for search, which for some kinds is only a label.
	searchable string
}

// Item is content inside another's. What it says of its sender is the outer sender's claim.
type Item struct {
	Mid    int64  `json:"mid,string,omitempty"`
	Sender string `json:"sender,omitempty"`
	// SenderName is the name that a quote was written with.
	SenderName string  `json:"senderName,omitempty"`
	SentAt     int64   `json:"sentAt,omitempty"`
	Content    Content `json:"content"`
}

// Field is a named value, such as a row of a notification.
type Field struct {
	Name  string `json:"name,omitempty"`
	Value string `json:"value"`
}

// Place is in degrees.
type Place struct {
	Latitude  float64 `json:"latitude"`
	Longitude float64 `json:"longitude"`
}

// Card says whom or what a card introduces.
type Card struct {
	// Of is user, group, chatroom or channel, or empty if it is none of them.
	Of string `json:"of"`
	ID string `json:"id"`
}

// inner gives the items directly inside. No kind has more than one sort.
func (c *Content) inner() []Item {
	if only := cmp.Or(c.Quote, c.Original); only != nil {
		return []Item{*only}
	}
	return c.Items
}

// UserIDs lists everyone whom it names by id, at any depth. An id may come twice.
func (c Content) UserIDs() []string {
	ids := append([]string{}, c.Users...)
	if c.Actor != "" {
		ids = append(ids, c.Actor)
	}
	for _, item := range c.inner() {
		if item.Sender != "" {
			ids = append(ids, item.Sender)
		}
		ids = append(ids, item.Content.UserIDs()...)
	}
	return ids
}
