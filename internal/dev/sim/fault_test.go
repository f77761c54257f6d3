package sim

import (
	"context"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/testenv"
)

// lossyProxy cuts a connection in place of every nth reply, so that the client cannot know
// whether its statement committed.
type lossyProxy struct {
	every, replies, cuts atomic.Int64
}

func (p *lossyProxy) start(t *testing.T, sourceURL string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	u := parseURL(t, sourceURL)
	go func(upstream string) {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.relay(client, upstream)
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	if store.IsMongo(sourceURL) {
		// The driver's own retries would hide the cuts.
		query := u.Query()
		query.Del("replicaSet")
		query.Set("directConnection", "true")
		query.Set("retryWrites", "false")
		u.RawQuery = query.Encode()
	}
	return u.String()
}

func (p *lossyProxy) relay(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(lossyWriter{p, client}, server)
}

type lossyWriter struct {
	*lossyProxy
	client io.Writer
}

func (w lossyWriter) Write(reply []byte) (int, error) {
	if every := w.every.Load(); every > 0 && w.replies.Add(1)%every == 0 {
		w.cuts.Add(1)
		return 0, net.ErrClosed
	}
	return w.client.Write(reply)
}

func runEveryPath(t *testing.T, m *Mix) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	go func() {
		for ctx.Err() == nil && len(untaken(m)) > 0 {
			time.Sleep(50 * time.Millisecond)
		}
		cancel()
	}()
	require.NoError(t, m.Run(ctx, Workload{}))
	require.Empty(t, untaken(m))
}

func untaken(m *Mix) (names []string) {
	for name, n := range m.Taken() {
		if n == 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func TestMixSurvivesLostReplies(t *testing.T) {
	onBothSources(t, func(t *testing.T, url string) {
		t.Parallel()
		var proxy lossyProxy
		s := open(t, proxy.start(t, url), Options{LazyTables: true, OldInstall: true, XOR: true})
		mix, err := s.NewMix(t.Context(), 1)
		require.NoError(t, err)
		proxy.every.Store(250)
		runEveryPath(t, mix)
		t.Logf("%d rows, %d cuts", s.Written().Total(), proxy.cuts.Load())
		require.Greater(t, proxy.cuts.Load(), int64(3))
		requireRecordMatchesSource(t, s, url)
	})
}

// underLoad runs a mix through each fault in turn, with writes in flight before and after it.
func underLoad(t *testing.T, sourceURL string, faults ...func() error) {
	s := openLazily(t, sourceURL)
	mix, err := s.NewMix(t.Context(), 2)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- mix.Run(ctx, Workload{}) }()
	awaitWrites := func() {
		for goal := s.Written().Total() + 200; s.Written().Total() < goal; {
			select {
			case err := <-ended:
				t.Fatalf("the mix stopped: %v", err)
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	awaitWrites()
	for _, fault := range faults {
		require.NoError(t, fault())
		awaitWrites()
	}
	cancel()
	require.NoError(t, <-ended)
	requireRecordMatchesSource(t, s, sourceURL)
}

func TestMixSurvivesMySQLRestarts(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMySQL(t)
	restart := func() error { return server.Restart(t.Context()) }
	underLoad(t, server.URL(), restart, func() error {
		server.Kill()
		return restart()
	})
}

func TestMixSurvivesMongoElection(t *testing.T) {
	t.Parallel()
	set := testenv.PrivateMongoSet(t, 2)
	underLoad(t, set.URL(), func() error {
		return dialMongo(t, set.URL()).Client().Database("admin").RunCommand(t.Context(), bson.M{"replSetStepDown": 30}).Err()
	})
}
