package content

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"

	"wfarchive/schema/wildfire"
)

// maySendSecrets is true for calls and meetings, and for Wildfire's types that we do not
// know, since its invitations to push to talk and to live streams have a PIN too.
func maySendSecrets(contentType int32) bool {
	kind := KindOf(contentType)
	return kind == Call || kind == Meeting || kind == Signal || kind == Unknown && contentType < firstCustomType
}

func (c *Content) mayHoldSecrets() bool {
	if c.Damaged || c.Type != 0 && maySendSecrets(c.Type) {
		return true
	}
	for _, item := range c.inner() {
		if item.Content.mayHoldSecrets() {
			return true
		}
	}
	return false
}

// WithoutSecrets returns the payload that c was read from, with call PINs and meeting
// passwords made empty, at any depth. Nearly always it is data itself.
func (c Content) WithoutSecrets(data []byte) []byte {
	if !c.mayHoldSecrets() {
		return data
	}
	var p wildfire.MessageContent
	if p.UnmarshalVTUnsafe(data) != nil {
		return blankSecrets(data, 0)
	}
	p.Data = blankSecrets(p.Data, 0)
	for _, text := range []*string{&p.Content, &p.Extra, &p.PushData} {
		*text = string(blankSecrets([]byte(*text), 0))
	}
	// It fails only when its own count of bytes is wrong.
	blanked, _ := p.MarshalVT()
	return blanked
}

// member finds a JSON member that is a secret, or that holds a part of another message.
// It works on the text, so that JSON which is cut short loses its secrets too, and no other byte changes.
var member = regexp.MustCompile(`("(p|pin|pwd|password|b|cbc|c|cc|e|ce|cpd)"\s*:\s*)("(?:[^"\\]|\\.)*"?|[\d.]+)`)

func blankSecrets(text []byte, depth int) []byte {
	return member.ReplaceAllFunc(text, func(whole []byte) []byte {
		parts := member.FindSubmatch(whole)
		before, key, value := parts[1], string(parts[2]), parts[3]
		return slices.Concat(before, blankValue(key, value, depth))
	})
}

var emptyString = []byte(`""`)

func blankValue(key string, value []byte, depth int) []byte {
	switch {
	case key == "p" && bytes.HasPrefix(value, []byte(`"http`)):
		// A card's portrait, in a forward that also has a call.
		return value
	case key == "p", key == "pin", key == "pwd", key == "password":
		return emptyString
	case value[0] != '"':
		return value
	}
	var text string
	// The value may lack its closing quote.
	readable := json.Unmarshal(value, &text) == nil || json.Unmarshal(slices.Concat(value, []byte(`"`)), &text) == nil
	if !readable || depth >= maxDepth {
		return emptyString
	}
	part, encode := []byte(text), func(part []byte) string { return string(part) }
	if key == "b" || key == "cbc" {
		part, _ = base64.StdEncoding.DecodeString(text)
		encode = base64.StdEncoding.EncodeToString
	}
	blanked := blankSecrets(part, depth+1)
	if bytes.Equal(blanked, part) {
		return value
	}
	quoted, _ := json.Marshal(encode(blanked))
	return quoted
}
