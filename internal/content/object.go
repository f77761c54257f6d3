package content

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// object is JSON as apps write it: one may give a number where another gives a string.
// A key that is missing, or of no use, reads as zero.
type object map[string]any

// MaxJSON is the longest part that is parsed, since that can take a hundred times its size. MySQL holds
// 64 KB of a payload. A longer part is shown, and searched, as the text that it is.
const MaxJSON = 4 << 20

func parse(data []byte) (o object, ok bool) {
	if len(data) > MaxJSON {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	// A float cannot hold a mid.
	decoder.UseNumber()
	err := decoder.Decode(&o)
	return o, err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) == 0
}

// object parses a part that should be JSON. If it is not, the content is damaged, and shows the part's text.
func (c *Content) object(data []byte) object {
	if len(data) == 0 {
		return nil
	}
	o, ok := parse(data)
	if !ok {
		c.damage(data)
		return nil
	}
	return o
}

func (c *Content) damage(part []byte) {
	c.Damaged = true
	c.addField("", legible(blankSecrets(part, 0)))
}

func (c *Content) addField(name, value string) {
	if value != "" {
		c.Fields = append(c.Fields, Field{name, value})
	}
}

// addValues lists all that a value holds, each under its nearest key.
func (c *Content) addValues(key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			c.addValues(key, value[key])
		}
	case []any:
		for _, element := range value {
			c.addValues(key, element)
			// Repeating a long key for each element would take memory by the square.
			key = ""
		}
	default:
		c.addField(key, textOf(value))
	}
}

// legible keeps the text in bytes of any kind, with a space for each run of other bytes.
func legible(data []byte) string {
	return strings.Join(strings.FieldsFunc(string(data), func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) }), " ")
}

func textOf(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	case bool:
		return strconv.FormatBool(value)
	}
	return ""
}

func (o object) text(key string) string { return textOf(o[key]) }

func (o object) number(key string) int64 { return number(o.text(key)) }

func number(text string) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return int64(decimal(text, 1<<53))
}

// decimal is zero unless the text is a number within the limit either way.
func decimal(text string, limit float64) float64 {
	if f, err := strconv.ParseFloat(text, 64); err == nil && -limit <= f && f <= limit {
		return f
	}
	return 0
}

// bytes decodes as much base64 as there is. Android breaks it into lines, which the decoder skips.
func (o object) bytes(key string) []byte {
	data, _ := base64.StdEncoding.DecodeString(o.text(key))
	return data
}

func (o object) child(key string) object {
	child, _ := o[key].(map[string]any)
	return child
}

func (o object) texts(key string) (texts []string) {
	list, _ := o[key].([]any)
	for _, element := range list {
		if text := textOf(element); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (o object) children(key string) (children []object) {
	list, _ := o[key].([]any)
	for _, element := range list {
		if child, _ := element.(map[string]any); len(child) > 0 {
			children = append(children, child)
		}
	}
	return children
}
