package stream

import (
	"encoding/json"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"wfarchive/schema"
)

// WriteJSON writes one line for each body and timeline row of a record, and
// with all, for its other events too. A record that cannot be read is one line
// with its error.
func (r Record) WriteJSON(w io.Writer, all bool) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	var failure error
	write := func(name string, value any) {
		if failure == nil {
			failure = encoder.Encode(map[string]any{"partition": r.Partition, "offset": r.Offset, "key": string(r.Key), name: value})
		}
	}
	batch, err := r.Decode()
	if err != nil {
		write("error", err.Error())
		return failure
	}
	if !all {
		batch = &schema.Batch{Bodies: batch.Bodies, Deliveries: batch.Deliveries}
	}
	batch.Each(func(kind string, event proto.Message) {
		if text, err := protojson.Marshal(event); err != nil {
			write("error", err.Error())
		} else {
			write(kind, json.RawMessage(text))
		}
	})
	return failure
}
