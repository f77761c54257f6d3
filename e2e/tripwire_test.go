package e2e

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
)

// tripwire kills a command just after it has sent one of some texts to a server. Each text trips once.
type tripwire struct {
	t     *testing.T
	mu    sync.Mutex
	texts []string
	kill  context.CancelFunc
	// tripped is the text that ended the last command.
	tripped string
}

// before returns a server's URL by way of the wire.
func (w *tripwire) before(address string) string {
	parsed, err := url.Parse(address)
	require.NoError(w.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w.t, err)
	w.t.Cleanup(func() { _ = listener.Close() })
	upstream := parsed.Host
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go w.carry(client, upstream)
		}
	}()
	parsed.Host = listener.Addr().String()
	return parsed.String()
}

func (w *tripwire) carry(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if _, err := server.Write(buffer[:n]); err != nil || w.trips(buffer[:n]) {
			// Nothing more gets through while the command dies.
			_, _ = io.Copy(io.Discard, client)
			return
		}
	}
}

func (w *tripwire) trips(sent []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.texts, func(text string) bool { return bytes.Contains(sent, []byte(text)) })
	if i >= 0 && w.tripped == "" {
		w.tripped = w.texts[i]
		w.texts = slices.Delete(w.texts, i, i+1)
		w.kill()
	}
	return w.tripped != ""
}

// run returns the text at which the command was killed, or none if it ran to its end.
func (w *tripwire) run(install rig.Install, args ...string) (outcome rig.Outcome, tripped string) {
	ctx, kill := context.WithCancel(w.t.Context())
	defer kill()
	w.mu.Lock()
	w.kill, w.tripped = kill, ""
	w.mu.Unlock()
	outcome, _ = install.Run(ctx, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	return outcome, w.tripped
}
