// Package wildfire has the facts of Wildfire's own storage: its tables, conversations and payloads.
package wildfire

import (
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-go-vtproto=$(go tool -n protoc-gen-go-vtproto) --go_out=paths=source_relative:. --go-vtproto_out=paths=source_relative,features=marshal+unmarshal+unmarshal_unsafe+size+clone:. *.proto"

// Wildfire's conversation types.
const (
	Private  = 0
	Group    = 1
	Chatroom = 2
	Channel  = 3
)

// PairSeparator stands between the two users of a private chat.
const PairSeparator = "|"

// PairTarget joins two ids in Java's string order, as Wildfire does.
func PairTarget(a, b string) string {
	if javaCompare(a, b) > 0 {
		a, b = b, a
	}
	return a + PairSeparator + b
}

func javaCompare(a, b string) int {
	// Up to the first byte beyond ASCII, UTF-8 and UTF-16 sort alike.
	for i := 0; i < len(a) && i < len(b) && a[i]|b[i] < utf8.RuneSelf; i++ {
		if a[i] != b[i] {
			return int(a[i]) - int(b[i])
		}
	}
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}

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

// Unmask undoes that in place, if it was applied.
func Unmask(payload []byte) {
	if len(payload) > 0 && payload[0] == payloadStart^XORMask {
		for i := range payload {
			payload[i] ^= XORMask
		}
	}
}
