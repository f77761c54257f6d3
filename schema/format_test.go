package schema

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// eachPart calls visit with a new message like root, once for root itself and
// once for each kind of message inside it, which is then the only one set.
func eachPart(root proto.Message, visit func(whole proto.Message, part protoreflect.Message)) {
	var walk func(path []protoreflect.FieldDescriptor)
	walk = func(path []protoreflect.FieldDescriptor) {
		whole := proto.Clone(root)
		part := whole.ProtoReflect()
		for _, field := range path {
			if field.IsList() {
				part = part.Mutable(field).List().AppendMutable().Message()
			} else {
				part = part.Mutable(field).Message()
			}
		}
		visit(whole, part)
		fields := part.Descriptor().Fields()
		for i := range fields.Len() {
			if field := fields.Get(i); field.Message() != nil {
				walk(append(path, field))
			}
		}
	}
	walk(nil)
}

func encode(t *testing.T, message proto.Message) []byte {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	require.NoError(t, err)
	return value
}

func TestAnUnknownFieldAtAnyDepthAsksForAnUpgrade(t *testing.T) {
	unknown := protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1)
	parts := 0
	eachPart(&Batch{Format: Format}, func(whole proto.Message, part protoreflect.Message) {
		_, err := DecodeBatch(encode(t, whole))
		require.NoError(t, err)
		part.SetUnknown(unknown)
		_, err = DecodeBatch(encode(t, whole))
		require.ErrorIs(t, err, ErrNewerFormat)
		require.ErrorContains(t, err, string(part.Descriptor().Name())+" has the unknown field 99")
		parts++
	})
	require.Greater(t, parts, 5)

	_, err := DecodeBatch(append(encode(t, &Batch{Format: Format + 1}), "in any layout"...))
	require.ErrorIs(t, err, ErrNewerFormat)
	_, err = DecodeDecision(encode(t, &Decision{Kind: 99}))
	require.ErrorIs(t, err, ErrNewerFormat)
	_, err = DecodeDecision(append(encode(t, &Decision{Kind: Decision_HOLD}), unknown...))
	require.ErrorIs(t, err, ErrNewerFormat)
}

func TestEveryKindOfEventSurvivesAppendAndEncode(t *testing.T) {
	eachPart(&Batch{Format: Format}, func(whole proto.Message, part protoreflect.Message) {
		want := whole.(*Batch)
		if len(want.Rosters) > 0 || part.Interface() == whole {
			return
		}
		require.Equal(t, want.Mark != nil, want.Empty(), part.Descriptor().Name())
		joined := new(Batch)
		joined.Append(want)
		value, err := new(Encoder).Encode(joined)
		require.NoError(t, err)
		require.Equal(t, encode(t, want), value, part.Descriptor().Name())
	})
}

func TestOtherProgramsRecordsAreForeign(t *testing.T) {
	for _, value := range []string{"", "\x08\x96\x01", "\x08\x02", "\x08\x02\x12\x02\x08\x05", "\x08", "\x0a\x01a", `{"format":1}`} {
		_, err := DecodeBatch([]byte(value))
		require.ErrorIs(t, err, ErrForeign, "%q", value)
	}
}

func TestFormatOneOpensAndItsReadersRefuseThisOne(t *testing.T) {
	batch, err := DecodeBatch([]byte("\x08\x01\x12\x02\x08\x05"))
	require.NoError(t, err)
	require.EqualValues(t, 5, batch.Bodies[0].Mid)

	value, err := new(Encoder).Encode(batch)
	require.NoError(t, err)
	format, _ := binary.Uvarint(value[1:])
	require.Greater(t, uint32(format), uint32(1), "they read the field as 32 bits")
}
