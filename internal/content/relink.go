package content

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
)

// Relink returns the data of a forward, a link, a card or the like with some of its files' URLs replaced by others.
// What names none of them comes back as it was.
func Relink(data []byte, links map[string]string) []byte { return relink(data, links, 0) }

func relink(data []byte, links map[string]string, depth int) []byte {
	decoder := json.NewDecoder(bytes.NewReader(data))
	// A mid does not fit in a float.
	decoder.UseNumber()
	var value any
	if len(data) > MaxJSON || depth > maxDepth || decoder.Decode(&value) != nil || !relinkIn(value, links, depth) {
		return data
	}
	relinked, _ := json.Marshal(value) // What was decoded always encodes.
	return relinked
}

// fileKeys are the members that hold a file's URL. "n" is a group's new portrait.
var fileKeys = map[string]bool{"mru": true, "t": true, "p": true, "n": true, "cover": true, "exPortrait": true}

func relinkIn(value any, links map[string]string, depth int) (changed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			changed = relinkIn(item, links, depth) || changed
		}
	case map[string]any:
		for key, member := range value {
			text, isText := member.(string)
			switch {
			case !isText:
				changed = relinkIn(member, links, depth) || changed
			case fileKeys[key] && links[text] != "":
				value[key], changed = links[text], true
			case key == "cbc":
				inner, _ := base64.StdEncoding.DecodeString(text)
				if relinked := relink(inner, links, depth+1); !bytes.Equal(relinked, inner) {
					value[key], changed = relinked, true
				}
			}
		}
	}
	return changed
}
