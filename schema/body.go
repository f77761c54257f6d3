package schema

import (
	"crypto/sha256"
	"time"

	"wfarchive/schema/wildfire"
)

// Normalize turns a body's columns, as the source stores them, into the event's
// form. ConvTarget must hold the row's _target. Data is changed in place.
func (b *Body) Normalize() {
	b.ConvTarget = ConversationOf(b.Sender, b.ConvType, b.ConvTarget, b.ConvLine).Target
	wildfire.Unmask(b.Data)
	// The payload knows best: old rows have no content type, and MongoDB none at all.
	var content wildfire.MessageContent
	if len(b.Data) > 0 && content.UnmarshalVTUnsafe(b.Data) == nil {
		b.ContentType, b.ExpireSeconds = content.Type, content.ExpireDuration
	}
}

// Hash is a SHA-256. It stands for a text where the text itself is not at hand.
type Hash = [sha256.Size]byte

// ContentHash tells the versions of one message apart, as their Data does.
func (b *Body) ContentHash() Hash { return sha256.Sum256(b.Data) }

// Expired reports whether the message's own lifetime has run out.
func (b *Body) Expired(now time.Time) bool {
	return b.ExpireSeconds > 0 && !now.Before(MidTime(b.Mid).Add(time.Duration(b.ExpireSeconds)*time.Second))
}
