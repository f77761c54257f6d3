// Package testbatch shows by reflection whether every field of a batch survives a hop.
package testbatch

import (
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Full returns a batch with a watermark, and one event for each field of each kind.
// It is made from events.proto, so it also has what was added there a moment ago.
func Full() *schema.Batch {
	batch := new(schema.Batch)
	whole := batch.ProtoReflect()
	for _, kind := range eventFields() {
		if !kind.IsList() {
			set(whole, kind)
			continue
		}
		for i := range kind.Message().Fields().Len() {
			event, field := whole.Mutable(kind).List().AppendMutable().Message(), kind.Message().Fields().Get(i)
			if row, isRow := event.Interface().(*schema.Delivery); isRow {
				// Only such a row is packed, where a field could be forgotten.
				row.ConvType, row.ConvTarget, row.ShownTarget = wildfire.Group, "team", "team"
				if field.Name() != "super_group" {
					row.User = "alice"
				}
			}
			set(event, field)
		}
	}
	return batch
}

// eventFields leaves out those that only the encoding has.
func eventFields() (fields []protoreflect.FieldDescriptor) {
	all := new(schema.Batch).ProtoReflect().Descriptor().Fields()
	for i := range all.Len() {
		if field := all.Get(i); field.Name() != "format" && field.Name() != "rosters" {
			fields = append(fields, field)
		}
	}
	return fields
}

func set(message protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.IsMap():
		entries := message.Mutable(field).Map()
		entries.Set(filled(field.MapKey(), field.MapKey().Default()).MapKey(), filled(field.MapValue(), entries.NewValue()))
	case field.IsList():
		list := message.Mutable(field).List()
		list.Append(filled(field, list.NewElement()))
	default:
		message.Set(field, filled(field, message.NewField(field)))
	}
}

func filled(field protoreflect.FieldDescriptor, zero protoreflect.Value) protoreflect.Value {
	switch zero := zero.Interface().(type) {
	case protoreflect.Message:
		for i := range field.Message().Fields().Len() {
			set(zero, field.Message().Fields().Get(i))
		}
		return protoreflect.ValueOf(zero)
	case protoreflect.EnumNumber:
		return protoreflect.ValueOf(field.Enum().Values().Get(1).Number())
	case bool:
		return protoreflect.ValueOf(true)
	case string:
		return protoreflect.ValueOf(string(field.Name()))
	case []byte:
		return protoreflect.ValueOf([]byte(field.Name()))
	default:
		return protoreflect.ValueOf(reflect.ValueOf(field.Number()).Convert(reflect.TypeOf(zero)).Interface())
	}
}

// Events lists what a batch holds, without the help of the code under test.
func Events(batch *schema.Batch) (events []proto.Message) {
	whole := batch.ProtoReflect()
	for _, kind := range eventFields() {
		if kind.IsList() {
			for i := range whole.Get(kind).List().Len() {
				events = append(events, whole.Get(kind).List().Get(i).Message().Interface())
			}
		} else if whole.Has(kind) {
			events = append(events, whole.Get(kind).Message().Interface())
		}
	}
	return events
}

// Lines prints those events in a fixed order.
func Lines(batch *schema.Batch) (lines []string) {
	for _, event := range Events(batch) {
		lines = append(lines, fmt.Sprintf("%T %s", event, prototext.MarshalOptions{}.Format(event)))
	}
	slices.Sort(lines)
	return lines
}
