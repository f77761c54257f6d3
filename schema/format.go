package schema

import (
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// FormatNumber is the event format that this release writes, and the newest that it reads.
	FormatNumber = 2
	// Format opens every record. Its high half tells the record from another
	// program's. A reader of format 1 sees only the low half, and halts.
	Format = signature<<32 | FormatNumber

	signature = 0x77666172 // "wfar"
	// unsignedFormat came before the signature.
	unsignedFormat = 1
)

var (
	// ErrNewerFormat means that a record holds something that only a later release knows.
	ErrNewerFormat = errors.New("the record was written by a newer wfarchive")
	// ErrForeign means that a record is another program's.
	ErrForeign = errors.New("not a wfarchive record")

	errMalformed = errors.New("the record is damaged")

	batchShape    = sync.OnceValue(func() *shape { return shapeOf(new(Batch).ProtoReflect().Descriptor()) })
	decisionShape = sync.OnceValue(func() *shape { return shapeOf(new(Decision).ProtoReflect().Descriptor()) })
)

// formatOf reads a record's first field. It is 0 if that is no format.
func formatOf(value []byte) uint64 {
	number, kind, size := protowire.ConsumeTag(value)
	if number != 1 || kind != protowire.VarintType {
		return 0
	}
	format, _ := protowire.ConsumeVarint(value[size:])
	return format
}

// Signed reports whether a record says that wfarchive wrote it. Format 1 does not.
func Signed(value []byte) bool { return formatOf(value)>>32 == signature }

// DecodeBatch parses a record's value, and writes its rosters out as deliveries.
// It passes over no field that it does not know. The batch shares the value's bytes.
func DecodeBatch(value []byte) (*Batch, error) {
	switch format := formatOf(value); {
	case !Signed(value) && format != unsignedFormat:
		return nil, ErrForeign
	case format > Format:
		return nil, fmt.Errorf("%w, in format %d", ErrNewerFormat, uint32(format))
	}
	batch := new(Batch)
	if err := batch.UnmarshalVTUnsafe(value); err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	if err := batchShape().check(value); err != nil {
		return nil, err
	}
	for _, roster := range batch.Rosters {
		if err := batch.addRoster(roster); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
	}
	batch.Rosters = nil
	if batch.Format == unsignedFormat {
		for _, row := range batch.Deliveries {
			if !row.NamesOnlyRow() {
				row.keepOdd()
			}
		}
	}
	return batch, nil
}

// DecodeDecision parses a stream's copy of a decision, and is as strict as DecodeBatch.
func DecodeDecision(value []byte) (*Decision, error) {
	decision := new(Decision)
	if err := decision.UnmarshalVT(value); err != nil {
		return nil, err
	}
	return decision, decisionShape().check(value)
}

// shape is what this release knows of a message. It comes from events.proto,
// where a field that is no longer read must stay reserved.
type shape struct {
	message protoreflect.MessageDescriptor
	// fields is indexed by number.
	fields []fieldShape
}

type fieldShape struct {
	known bool
	inner *shape
	enum  protoreflect.EnumDescriptor
}

func shapeOf(message protoreflect.MessageDescriptor) *shape {
	s := &shape{message: message}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		known := fieldShape{known: true, enum: field.Enum()}
		if field.Message() != nil {
			known.inner = shapeOf(field.Message())
		}
		for len(s.fields) <= int(field.Number()) {
			s.fields = append(s.fields, fieldShape{})
		}
		s.fields[field.Number()] = known
	}
	return s
}

// check finds the first unknown field or enum value in an encoded message.
func (s *shape) check(value []byte) error {
	for len(value) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(value)
		if tagSize < 0 {
			return errMalformed
		}
		value = value[tagSize:]
		size := protowire.ConsumeFieldValue(number, kind, value)
		if size < 0 {
			return errMalformed
		}
		var field fieldShape
		if int(number) < len(s.fields) {
			field = s.fields[number]
		}
		switch {
		case !field.known && !s.message.ReservedRanges().Has(number):
			return fmt.Errorf("%w: %s has the unknown field %d", ErrNewerFormat, s.message.Name(), number)
		case field.inner != nil:
			content, _ := protowire.ConsumeBytes(value)
			if err := field.inner.check(content); err != nil {
				return err
			}
		case field.enum != nil && kind == protowire.VarintType:
			if n, _ := protowire.ConsumeVarint(value); field.enum.Values().ByNumber(protoreflect.EnumNumber(n)) == nil {
				return fmt.Errorf("%w: %s has the unknown %s %d", ErrNewerFormat, s.message.Name(), field.enum.Name(), n)
			}
		}
		value = value[size:]
	}
	return nil
}
