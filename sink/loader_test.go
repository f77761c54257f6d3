package sink

import (
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/batching"
	"wfarchive/internal/dev/testbatch"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

func TestEveryFieldSurvivesBatching(t *testing.T) {
	full := testbatch.Full()
	// A site would send the loader to the archive.
	full.Mark.Site = nil
	value, err := new(schema.Encoder).Encode(full)
	require.NoError(t, err)
	queue := batching.New(newLoad(), pieceBytes)
	require.NoError(t, (&loader{sites: new(siteGate)}).decode(t.Context(), stream.Record{Value: value}, queue))
	queue.Take(func(pending **load) { require.Equal(t, testbatch.Lines(full), testbatch.Lines((*pending).piece)) })
}
