package link

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

var (
	grant = Grant{Mid: 1<<62 + 1, Key: 1<<63 + 1, User: "alice", Shown: schema.Conversation{Type: wildfire.Group, Target: "项目", Line: 2}}
	made  = time.Date(2026, 3, 1, 12, 3, 0, 0, time.UTC)
)

func signer(t testing.TB, secret string) *Signer {
	s, err := NewSigner(secret)
	require.NoError(t, err)
	return s
}

func TestALinkOpensOnAnyNodeUntilItExpires(t *testing.T) {
	token, node := signer(t, "shared").Sign(grant, made), signer(t, "shared")
	require.Equal(t, token, node.Sign(grant, Renewal(made).Add(-time.Second)))

	opened, err := node.Open(token, Renewal(made).Add(Life-time.Second))
	require.NoError(t, err, "the last cached reply still has a whole life")
	require.Equal(t, grant, opened)
	_, err = node.Open(token, Renewal(made).Add(Life))
	require.ErrorIs(t, err, ErrExpired)
	_, err = signer(t, "another").Open(token, made)
	require.ErrorIs(t, err, ErrForged)

	raw, err := base64.RawURLEncoding.DecodeString(token)
	require.NoError(t, err)
	require.NotContains(t, string(raw), "alice")
	for i := range raw {
		raw[i] ^= 1
		_, err = node.Open(base64.RawURLEncoding.EncodeToString(raw), made)
		require.ErrorIs(t, err, ErrForged)
		raw[i] ^= 1
	}
}

func FuzzOpen(f *testing.F) {
	s := signer(f, "shared")
	f.Add(s.Sign(grant, made))
	f.Add("")
	f.Fuzz(func(t *testing.T, token string) {
		if opened, err := s.Open(token, made); err == nil {
			require.Equal(t, grant, opened)
		}
	})
}
