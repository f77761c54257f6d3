package wildfire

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
