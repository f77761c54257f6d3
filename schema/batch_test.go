package schema_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testbatch"
	"wfarchive/schema"
)

func TestEveryFieldSurvivesEncodingAndTheWriteGate(t *testing.T) {
	full := testbatch.Full()
	want := testbatch.Lines(full)
	value, err := new(schema.Encoder).Encode(full)
	require.NoError(t, err)
	decoded, err := schema.DecodeBatch(value)
	require.NoError(t, err)
	require.Equal(t, want, testbatch.Lines(decoded))
	require.Equal(t, want, testbatch.Lines(full.WithRows(full.Bodies, full.Deliveries)))
}

func TestFormatOnesFloorsArePassedOver(t *testing.T) {
	batch, err := schema.DecodeBatch([]byte("\x08\x01\x2a\x02\x10\x07"))
	require.NoError(t, err)
	require.True(t, batch.Empty())
}
