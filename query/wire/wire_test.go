package wire_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"wfarchive/query/wire"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

func marked(text, keyword string) (parts []string) {
	units := utf16.Encode([]rune(text))
	for _, match := range wire.Matches(text, schema.Fold(keyword)) {
		parts = append(parts, string(utf16.Decode(units[match.Start:match.End])))
	}
	return parts
}

func TestMatchesPointIntoTheWrittenText(t *testing.T) {
	require.Equal(t, []string{"ＡＢ", "ab"}, marked("😀 ＡＢ and ab", "Ab"))
	require.Equal(t, []string{"Straße"}, marked("die Straße", "STRASSE"))
	require.Equal(t, []string{"ß"}, marked("ß", "s"))
	require.Equal(t, []string{"ｶﾞ"}, marked("㍿ｶﾞｽ", "ガ"))
	require.Equal(t, []string{"e\u0301"}, marked("cafe\u0301!", "É"))
	require.Equal(t, []string{"ПРИВЕТ"}, marked("ﬃ ПРИВЕТ", "привет"))
}

func FuzzMatches(f *testing.F) {
	f.Add("㍿ｶﾞｽ Straße 😀", "ss")
	f.Add("ㄱㅏ\u0345\u0301", "가")
	f.Fuzz(func(t *testing.T, text, keyword string) {
		parts := marked(text, keyword)
		if folded := schema.Fold(keyword); utf8.ValidString(text) && utf8.ValidString(keyword) && strings.Contains(schema.Fold(text), folded) {
			require.NotEmpty(t, parts)
			for _, part := range parts {
				require.Contains(t, schema.Fold(part), folded)
			}
		}
	})
}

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
