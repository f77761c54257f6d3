package e2e

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/stack"
	"wfarchive/internal/freeport"
)

// link is a network path to a server that a test can cut, stall or redirect.
type link struct {
	*toxiproxy.Proxy
	t *testing.T
}

// newLink reserves an address. It carries nothing until leadTo.
func newLink(t *testing.T) *link {
	t.Helper()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &link{Proxy: toxiproxy.NewProxy(server, "link", port.Addr(), ""), t: t}
	t.Cleanup(func() {
		l.Stop()
		_ = port.Close()
	})
	return l
}

// leadTo returns the server's URL by way of the link.
func (l *link) leadTo(server *stack.Server) string {
	l.t.Helper()
	return l.leadToAddr(server.Addr(), server.URL())
}

// leadToShared is leadTo for a server that is known only by a URL.
func (l *link) leadToShared(serverURL string) string {
	l.t.Helper()
	parsed, err := url.Parse(serverURL)
	require.NoError(l.t, err)
	return l.leadToAddr(parsed.Host, serverURL)
}

func (l *link) leadToAddr(addr, serverURL string) string {
	l.t.Helper()
	l.Stop()
	l.Upstream = addr
	require.NoError(l.t, l.Start())
	return strings.Replace(serverURL, addr, l.Listen, 1)
}

// cut resets every connection, and refuses new ones while during runs.
func (l *link) cut(during func()) {
	l.t.Helper()
	l.Stop()
	during()
	require.NoError(l.t, l.Start())
}

// stall swallows the server's replies while during runs, so that writes take
// effect unacknowledged.
func (l *link) stall(during func()) {
	l.t.Helper()
	_, err := l.Toxics.AddToxicJson(strings.NewReader(`{"name": "stall", "type": "timeout", "attributes": {"timeout": 0}}`))
	require.NoError(l.t, err)
	during()
	require.NoError(l.t, l.Toxics.RemoveToxic(context.Background(), "stall"))
}
