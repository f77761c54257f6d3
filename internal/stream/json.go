package stream

import (
	"encoding/json"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// WriteJSON writes one line for each body and timeline row of a record, and
// with all, for its other events too. A record that cannot be read is one line
// with its error.
func (r Record) WriteJSON(w io.Writer, all bool) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	write := func(name string, value any) error {
		return encoder.Encode(map[string]any{"partition": r.Partition, "offset": r.Offset, "key": string(r.Key), name: value})
	}
	batch, err := r.Decode()
	if err != nil {
		return write("error", err.Error())
	}
	events := appendEvents(appendEvents(nil, "body", batch.Bodies...), "delivery", batch.Deliveries...)
	if all {
		events = appendEvents(events, "sweep", batch.Summaries...)
	}
	if all && batch.Mark != nil {
		events = appendEvents(events, "mark", batch.Mark)
	}
	for _, event := range events {
		if text, encodeErr := protojson.Marshal(event.message); encodeErr != nil {
			err = write("error", encodeErr.Error())
		} else {
			err = write(event.name, json.RawMessage(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type namedEvent struct {
	name    string
	message proto.Message
}

func appendEvents[M proto.Message](events []namedEvent, name string, messages ...M) []namedEvent {
	for _, message := range messages {
		events = append(events, namedEvent{name, message})
	}
	return events
}
