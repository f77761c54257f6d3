package content

import (
	"maps"
	"slices"

	"wfarchive/schema/wildfire"
)

// Kind is what a message is to a reader. Several content types may share one.
type Kind string

// The kinds.
const (
	Text         Kind = "text"
	Voice        Kind = "voice"
	Image        Kind = "image"
	Location     Kind = "location"
	Attachment   Kind = "file"
	Video        Kind = "video"
	Sticker      Kind = "sticker"
	Link         Kind = "link"
	Contact      Kind = "card"
	Forward      Kind = "forward"
	Notification Kind = "notification"
	Articles     Kind = "articles"
	SignUp       Kind = "signup"
	Poll         Kind = "poll"
	PollResult   Kind = "poll_result"
	Minutes      Kind = "minutes"
	Recall       Kind = "recall"
	Deletion     Kind = "deletion"
	Tip          Kind = "tip"
	Notice       Kind = "notice"
	Call         Kind = "call"
	Meeting      Kind = "meeting"
	// Signal is what apps tell each other and do not show.
	Signal Kind = "signal"
	// Unknown is any other content type, such as a site's own, and a payload with no readable type.
	Unknown Kind = "unknown"
)

var typesOf = map[Kind][]int32{
	Text: {1, 9, 14, 15}, Voice: {2, 23}, Image: {3}, Location: {4}, Attachment: {5}, Video: {6}, Sticker: {7},
	Link: {8}, Contact: {10}, Forward: {forwardType}, Notification: {12}, Articles: {13}, SignUp: {17}, Poll: {18},
	PollResult: {19}, Minutes: {25}, Recall: {wildfire.RecallType}, Deletion: {wildfire.DeleteType}, Tip: {90},
	Notice: slices.Sorted(maps.Keys(notices)), Call: {400}, Meeting: {408}, Signal: slices.Sorted(maps.Keys(signals)),
}

// firstCustomType is where the types that Wildfire leaves to sites begin.
const firstCustomType = 1000

var kindByType = func() (kinds [firstCustomType]Kind) {
	for kind, types := range typesOf {
		for _, contentType := range types {
			kinds[contentType] = kind
		}
	}
	return kinds
}()

// KindOf gives the kind of a content type.
func KindOf(contentType int32) Kind {
	if contentType < 0 || contentType >= firstCustomType || kindByType[contentType] == "" {
		return Unknown
	}
	return kindByType[contentType]
}

// Kinds lists every kind, by name.
func Kinds() []Kind {
	return slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(typesOf)), Unknown)))
}

// Types lists the content types of a kind. Unknown has none of its own: it is all the rest.
func (k Kind) Types() []int32 { return slices.Clone(typesOf[k]) }
