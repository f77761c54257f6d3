package wildfire

import (
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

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
