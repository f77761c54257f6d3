package ledger_test

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"wfarchive/internal/ledger"
	"wfarchive/schema"
)

// firstFormat has every kind of entry that the first release saved.
const firstFormat = `[
{"id":"a","at":"2026-03-01T00:00:01Z","actor":"o","kind":"retain","conversation":"1:g 7d","summary":"keep group \"g 7d\" for 90d","periodMillis":7776000000},
{"id":"b","at":"2026-03-01T00:00:02Z","actor":"o","kind":"retain","summary":"keep all conversations for 36h","periodMillis":129600000},
{"id":"c","at":"2026-03-01T00:00:03Z","actor":"o","kind":"clear","conversation":"0:ann|张\"","summary":"clear the period of the chat of \"ann\" and \"张\\\"\""},
{"id":"20260301-000004-abcdef","at":"2026-03-01T00:00:04Z","actor":"o","kind":"hold","user":"ann","summary":"hold user \"ann\""},
{"id":"e","at":"2026-03-01T00:00:05Z","actor":"o","kind":"lift","user":"ann","summary":"lift hold 20260301-000004-abcdef on user \"ann\"","lifts":"20260301-000004-abcdef"},
{"id":"f","at":"2026-03-01T00:00:06Z","actor":"o","kind":"erase","user":"bob","summary":"erase user \"bob\"","untilMillis":1772323206001},
{"id":"g","at":"2026-03-01T00:00:07Z","actor":"o","kind":"unhide","summary":"unhide what was deleted from 2026-02-01T00:00:00Z to 2026-03-01T00:00:00Z","fromMillis":1769904000000,"untilMillis":1772323200000},
{"id":"h","at":"2026-03-01T00:00:08Z","actor":"o","kind":"release","summary":"release what was sent before 2026-02-01T00:00:00Z","untilMillis":1769904000000}]`

func save(t testing.TB, decisions ...*schema.Decision) string {
	entries, err := ledger.SavedEntries(decisions)
	require.NoError(t, err)
	text, err := json.Marshal(entries)
	require.NoError(t, err)
	return string(text)
}

func load(t testing.TB, text string) []*schema.Decision {
	decisions, err := ledger.ParseLedger([]byte(text))
	require.NoError(t, err)
	return decisions
}

func TestASavedLedgerLoadsInAnyWording(t *testing.T) {
	want := save(t, load(t, firstFormat)...)
	summary := regexp.MustCompile(`"summary":"(?:[^"\\]|\\.)*"`)
	for _, text := range []string{firstFormat, want} {
		reworded := strings.NewReplacer("keep ", "retain ", "all conversations", "everything", "what was", "all that was").Replace(text)
		require.Equal(t, want, save(t, load(t, reworded)...))
		require.Equal(t, want, save(t, load(t, summary.ReplaceAllString(text, `"summary":"另一种说法"`))...))
	}
}

func TestADamagedEntryIsRefused(t *testing.T) {
	current := save(t, load(t, firstFormat)...)
	refused := func(text, old, damaged string, count int) {
		t.Helper()
		require.Contains(t, text, old)
		_, err := ledger.ParseLedger([]byte(strings.Replace(text, old, damaged, count)))
		require.ErrorContains(t, err, "entry ", "%s became %s", old, damaged)
	}
	for old, damaged := range map[string]string{
		`"conversation":"1:g 7d",`: "", `"conversation":"0:ann|张\"",`: "", `"user":"ann",`: "", `"user":"bob"`: `"user":"bo"`,
		`7776000000`: "777600000", `,"periodMillis":129600000`: "", `"fromMillis":1769904000000,`: "", `,"untilMillis":1772323206001`: "",
		`"lifts":"20260301-000004-abcdef"`: `"lifts":"20260301-000004-abcde"`, `"kind":"hold"`: `"kind":"held"`,
	} {
		refused(firstFormat, old, damaged, 1)
		refused(current, old, damaged, 1)
		refused(current, old, damaged, -1)
	}
	refused(current, `"checksum"`, `"lost"`, 1)
	refused(current, `"stored"`, `"lost"`, 1)
	refused(current, `"stored":{`, `"stored":{"ofANewerRelease":1,`, 1)
}

func TestEveryFieldOfADecisionIsSaved(t *testing.T) {
	decision := new(schema.Decision)
	fill(decision.ProtoReflect())
	require.True(t, proto.Equal(decision, load(t, save(t, decision))[0]))
}

// fill sets every field, whichever there are.
func fill(message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.IsList() {
			list := message.Mutable(field).List()
			list.Append(filled(list.NewElement()))
		} else {
			message.Set(field, filled(message.NewField(field)))
		}
	}
}

func filled(zero protoreflect.Value) protoreflect.Value {
	if message, nested := zero.Interface().(protoreflect.Message); nested {
		fill(message)
		return zero
	}
	for _, value := range []any{true, "x", []byte("x"), int32(1), int64(1), uint32(1), uint64(1), 1.5, protoreflect.EnumNumber(1)} {
		if reflect.TypeOf(value) == reflect.TypeOf(zero.Interface()) {
			return protoreflect.ValueOf(value)
		}
	}
	panic("no value for a field of this type")
}

func FuzzParseLedger(f *testing.F) {
	f.Add(firstFormat)
	f.Add(save(f, load(f, firstFormat)...))
	f.Fuzz(func(t *testing.T, text string) {
		if decisions, err := ledger.ParseLedger([]byte(text)); err == nil {
			require.Len(t, load(t, save(t, decisions...)), len(decisions))
		}
	})
}
