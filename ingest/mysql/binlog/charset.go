package binlog

import (
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Only character sets that decode exactly as the server converts them are listed.
var encodings = map[string]encoding.Encoding{
	"gbk":     simplifiedchinese.GBK,
	"ucs2":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16":   unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"utf32":   utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

// ReadAs has the column's text converted from a character set to UTF-8.
func (col *Column) ReadAs(charset string) error {
	switch charset {
	case "", "binary", "ascii", "utf8", "utf8mb3", "utf8mb4":
		return nil
	case "latin1":
		col.toUTF8 = latin1ToUTF8
		return nil
	}
	known, ok := encodings[charset]
	if !ok {
		return fmt.Errorf("a column has the character set %s", charset)
	}
	decoder := known.NewDecoder()
	col.toUTF8 = func(text []byte) []byte {
		converted, _ := decoder.Bytes(text) // these decoders replace what is invalid
		return converted
	}
	return nil
}

// MySQL's latin1 is Windows-1252, with the five unassigned bytes standing for themselves.
func latin1ToUTF8(text []byte) []byte {
	converted := make([]byte, 0, len(text))
	for _, b := range text {
		r := charmap.Windows1252.DecodeByte(b)
		if r == utf8.RuneError {
			r = rune(b)
		}
		converted = utf8.AppendRune(converted, r)
	}
	return converted
}
