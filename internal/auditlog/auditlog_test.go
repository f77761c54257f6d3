package auditlog

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPhraseIsDigestedUnderAMistakenName(t *testing.T) {
	for _, name := range []string{"words", "Word", "keyword", "keyWords"} {
		detail, err := encodeDetail(map[string]string{name: "abc", "user": "alice"}, func(map[string]any) {})
		require.NoError(t, err)
		require.JSONEq(t, `{"user":"alice","`+name+`":"sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}`, string(detail))
	}
}

func TestAPhraseIsDigestedAtAnyDepth(t *testing.T) {
	detail, err := encodeDetail(json.RawMessage(`{"mid":476630640230432769,"searches":[{"search":{"query":"abc"}}],"words":""}`), func(map[string]any) {})
	require.NoError(t, err)
	require.Contains(t, string(detail), `"mid":476630640230432769`)
	require.Contains(t, string(detail), `[{"search":{"query":"sha256:ba7816bf`)
	require.Contains(t, string(detail), `"words":""`)
}
