package wording

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLanguages(t *testing.T) {
	for name, want := range map[string]string{"": "edited", "en_US.UTF-8": "edited", "zh": "已编辑", "ZH-cn": "已编辑"} {
		var language Language
		require.NoError(t, language.UnmarshalText([]byte(name)))
		require.Equal(t, want, language.Say(Edited), name)
	}
	require.ErrorContains(t, new(Language).UnmarshalText([]byte("fr")), "en or zh")
}

func TestANameIsNeverTakenForABlank(t *testing.T) {
	require.Equal(t, "{2} added %s", English.Say(Events["members_added"], "{2}", "%s"))
}
