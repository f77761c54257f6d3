package serverurl

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAURLThatWouldBeMisreadIsRefusedUnquoted(t *testing.T) {
	for _, rawURL := range []string{
		"x://user:/hunter2@host/db", "x://user:?hunter2@host/db", "x://user:12#hunter2@host/db", "x://user:hunter2%@host/db",
		"x://user:hunter2@host/db?tls=true;tls-ca=ca.pem", "x://user:hunter2@host/db?tls=true%",
	} {
		_, _, err := Parse(rawURL)
		require.ErrorContains(t, err, "percent-encode", rawURL)
		require.NotContains(t, err.Error(), "hunter2")
	}
	parsed, params, err := Parse(" x://user:a@b%2F@host/db?tls=true\r\n")
	require.NoError(t, err)
	password, _ := parsed.User.Password()
	require.Equal(t, []string{"a@b/", "host", "true"}, []string{password, parsed.Host, params.Get("tls")})
}
