package wire_test

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func TestPlaceholderLosesTheOriginal(t *testing.T) {
	const secret = "regretted"
	render := func(data []byte) wire.Message {
		message := wire.NewMessage(schema.Conversation{}, &schema.Body{Mid: 77, ContentType: wildfire.RecallType, Data: data, SearchableKey: secret}, "ann")
		encoded, err := json.Marshal(message)
		require.NoError(t, err)
		require.NotContains(t, string(encoded), secret)
		require.NotContains(t, string(encoded), "null")
		require.Equal(t, base64.StdEncoding.EncodeToString([]byte("77")), message.Payload.BinaryContent)
		return message
	}
	for extra, want := range map[string]string{
		`{"s":"ann","ts":1700000000000,"t":1,"sc":"regretted","c":"regretted","e":"regretted","b":"regretted","mt":1,"mu":"regretted","new":"regretted"}`: `{"s":"ann","ts":1700000000000,"t":1}`,
		`{"t":"regretted"}`: "", `{"s":{"sc":"regretted"}}`: "", `"regretted"`: "", `regretted`: "", `{"s":"ann","sc":"regretted`: "",
	} {
		data, err := (&wildfire.MessageContent{
			Type: wildfire.RecallType, Content: "admin", Data: []byte("77"), Extra: extra, PushData: secret,
			SearchableContent: secret, PushContent: secret, RemoteMediaUrl: secret, MentionedTargets: []string{secret},
		}).MarshalVT()
		require.NoError(t, err)
		payload := render(data).Payload
		require.Equal(t, []string{want, "admin", `{"messageUid":77}`}, []string{payload.Extra, payload.Content, payload.PushData})
	}
	render([]byte("\xff" + secret))
}

func TestAPlaceholderSentAsANewMessageKeepsItsTarget(t *testing.T) {
	data, _ := (&wildfire.MessageContent{Type: wildfire.RecallType, Data: []byte("42")}).MarshalVT()
	message := wire.NewMessage(schema.Conversation{}, &schema.Body{Mid: 77, ContentType: wildfire.RecallType, Data: data}, "ann")
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte("42")), message.Payload.BinaryContent)
}

func TestUnparsableBodyIsGivenWhole(t *testing.T) {
	require.Equal(t, wire.Payload{Type: 5, BinaryContent: "/wE=", MentionedTargets: []string{}},
		wire.NewPayload(5, []byte{0xff, 1}))
}
