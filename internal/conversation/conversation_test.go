package conversation

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/fault"
)

func TestAChatIsNamedInEitherWayAndOrder(t *testing.T) {
	for _, chat := range []string{"alice,bob", "alice|bob", " bob | alice ", "bob, alice"} {
		named, err := Name{Chat: chat}.Parse()
		require.NoError(t, err)
		require.Equal(t, "0:alice|bob", named.Name())
	}
	for _, name := range []Name{{Chat: "alice"}, {Chat: "alice|"}, {Chat: "a,b|c"}, {Group: " "}, {Chat: "a,b", Group: "g"}} {
		_, err := name.Parse()
		require.ErrorAs(t, err, new(*fault.Refusal), "%+v", name)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("bob, alice")
	f.Fuzz(func(t *testing.T, chat string) {
		if named, err := (Name{Chat: chat}).Parse(); err == nil && utf8.ValidString(chat) {
			again, err := Name{Chat: named.Target}.Parse()
			require.NoError(t, err)
			require.Equal(t, named, again)
		}
	})
}
