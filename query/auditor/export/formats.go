package export

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"wfarchive/query/auditor"
)

// eachEarlier visits all of a message's earlier versions, which need not fit in memory together.
type eachEarlier func(visit func(auditor.Version) error) error

// entry is a message on its way into a file.
type entry struct {
	*auditor.Message
	earlier eachEarlier
	// first is set if it is the first of its file or of its conversation.
	first   bool
	noFiles bool
}

type format struct {
	head, foot func(to io.Writer, e *Export) error
	message    func(to io.Writer, e entry) error
	// perFile is what the format's usual reader opens with ease.
	perFile int64
	// local is set if people read it, who want the times of their own zone.
	local bool
}

var formats = map[string]format{
	"jsonl": {head: fixed(""), foot: fixed(""), message: writeLine, perFile: 100_000},
	"csv":   {head: fixed(csvHead), foot: fixed(""), message: writeRows, perFile: 100_000, local: true},
	"html":  {head: writeCover, foot: writeClosing, message: writeArticle, perFile: 10_000, local: true},
}

func fixed(text string) func(io.Writer, *Export) error {
	return func(to io.Writer, _ *Export) error {
		_, err := io.WriteString(to, text)
		return err
	}
}

// writeLine writes the message with no earlier versions, and those into its empty list.
func writeLine(to io.Writer, m entry) error {
	// Inside a string the quotes would be escaped, so this can only be the field.
	const list = `"earlier":[`
	alone := *m.Message
	alone.Earlier, alone.Omitted = []auditor.Version{}, 0
	line, err := encodeLine(&alone)
	if err != nil {
		return err
	}
	inList := bytes.LastIndex(line, []byte(list)) + len(list)
	if _, err := to.Write(line[:inList]); err != nil {
		return err
	}
	separator := ""
	err = m.earlier(func(v auditor.Version) error {
		encoded, err := encodeLine(v)
		if err == nil {
			_, err = fmt.Fprintf(to, "%s%s", separator, bytes.TrimSpace(encoded))
		}
		separator = ","
		return err
	})
	if err == nil {
		_, err = to.Write(line[inList:])
	}
	return err
}

func encodeLine(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}
