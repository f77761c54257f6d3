package schema

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// The content types that stand in for a withdrawn message.
const (
	RecallType = 80
	DeleteType = 81
)

// IsPlaceholder reports whether a content type stands in for a withdrawn message.
func IsPlaceholder(contentType int32) bool {
	return contentType == RecallType || contentType == DeleteType
}

const (
	// XORMask is what message.encrypt_message_content applies to each byte.
	XORMask = 0xBD
	// Every payload starts with the tag of its required type field.
	payloadStart = 0x08
)

// Normalize turns a body's columns, as the source stores them, into the event's
// form. ConvTarget must hold the row's _target. Data is changed in place.
func (b *Body) Normalize() {
	b.ConvTarget = ConversationOf(b.Sender, b.ConvType, b.ConvTarget, b.ConvLine).Target
	if len(b.Data) > 0 && b.Data[0] == payloadStart^XORMask {
		for i := range b.Data {
			b.Data[i] ^= XORMask
		}
	}
	// The payload knows best: old rows have no content type, and MongoDB none at all.
	var content MessageContent
	if len(b.Data) > 0 && content.UnmarshalVTUnsafe(b.Data) == nil {
		b.ContentType, b.ExpireSeconds = content.Type, content.ExpireDuration
	}
}

// Hash is a SHA-256. It stands for a text where the text itself is not at hand.
type Hash = [sha256.Size]byte

// ContentHash tells the versions of one message apart, as their Data does.
func (b *Body) ContentHash() Hash { return sha256.Sum256(b.Data) }

// winsTie orders two contents of one version, as imported ones are. Readers of stored
// archives have seen the order of xxHash, which the views in SQL also use.
func (b *Body) winsTie(other *Body) bool {
	return cmp.Or(cmp.Compare(xxhash.Sum64(b.Data)|1, xxhash.Sum64(other.Data)|1), bytes.Compare(b.Data, other.Data)) > 0
}

// Expired reports whether the message's own lifetime has run out.
func (b *Body) Expired(now time.Time) bool {
	return b.ExpireSeconds > 0 && !now.Before(MidTime(b.Mid).Add(time.Duration(b.ExpireSeconds)*time.Second))
}

var caseFolder = cases.Fold()

// Fold gives the form of a text in which search ignores case and width.
// The archive stores folded text, so a change here needs a migration.
func Fold(text string) string {
	if !strings.ContainsFunc(text, mayFold) {
		return text
	}
	return foldFully(text)
}

// mayFold is false for the commonest characters that folding leaves alone, in any order.
func mayFold(r rune) bool {
	const firstIdeograph, lastIdeograph = 0x4E00, 0x9FFF
	return 'A' <= r && r <= 'Z' || r >= utf8.RuneSelf && (r < firstIdeograph || r > lastIdeograph)
}

func foldFully(text string) string {
	normal := norm.NFKC.String(text)
	if folded := caseFolder.String(normal); folded != normal {
		return norm.NFKC.String(folded)
	}
	return normal
}
