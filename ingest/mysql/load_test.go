package mysql

import (
	"context"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

func simulate(t testing.TB, address string, opts sim.Options) *sim.Sim {
	simulator, err := sim.Open(t.Context(), address, opts)
	require.NoError(t, err)
	t.Cleanup(func() { simulator.Close() })
	return simulator
}

// A copy made after Head, and the log from Head on, must together hold every row.
func TestCopyAndLogMeetUnderLoad(t *testing.T) {
	t.Parallel()
	s := openSite(t, testenv.PrivateMySQL(t, "--binlog-group-commit-sync-delay=20000", "--sync-binlog=1").URL())
	simulator := simulate(t, s.url, sim.Options{LazyTables: true, XOR: true})
	first := s.head()
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	writers.Go(func() { assert.NoError(t, simulator.Run(ctx, sim.Workload{Users: 6, Connections: 16})) })
	require.Eventually(t, func() bool { return simulator.Written().Total() > 100 }, testTimeout, time.Millisecond)
	copies := map[string]*schema.Batch{first: {}}
	for range 4 {
		head := s.head()
		copies[head] = s.readAll()
	}
	stop()
	writers.Wait()

	all := contents(s.readAll())
	for head, copied := range copies {
		copied.Append(s.replay(head, firstVersion).batch())
		assert.Subset(t, contents(copied), all)
	}
}

func TestSilentDeadLink(t *testing.T) {
	t.Parallel()
	direct := newSite(t, testenv.MySQL(t))
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.New(io.Discard)), "mysql", unusedAddress(t), direct.config.Addr)
	require.NoError(t, proxy.Start())
	s := openSite(t, editURL(t, direct.url, func(u *url.URL) { u.Host = proxy.Listen }))
	defer proxy.Stop()
	s.timeout = 2 * time.Second
	head := s.head()
	_, ended := s.followLive(head)

	// The log's connection must notice by itself, without the probes of Follow.
	srv, err := s.connect(t.Context())
	require.NoError(t, err)
	defer srv.close()
	from, _ := parsePosition(head)
	swallow := sync.OnceValue(func() error {
		_, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "timeout", "attributes": {"timeout": 0}}`))
		return err
	})
	assert.ErrorIs(t, s.serverLog(t.Context(), srv).Read(t.Context(), from.Point, func(*binlog.Dump, *binlog.Event) error { return swallow() }), gomysql.ErrBadConn)
	err = <-ended
	assert.Error(t, err)
	assert.False(t, fault.IsHalt(err))
}

// counter is the cheapest Log: it only counts rows up to a goal.
type counter struct {
	recorder
	left int64
}

func (c *counter) count() error {
	if c.left--; c.left == 0 {
		return binlog.ErrEnough
	}
	return nil
}

func (c *counter) PutBody(*schema.Body) error         { return c.count() }
func (c *counter) PutDelivery(*schema.Delivery) error { return c.count() }

func (c *counter) HandleEvent(e *replication.BinlogEvent) error {
	if e.Header.EventType != replication.WRITE_ROWS_EVENTv2 {
		return nil
	}
	return c.count()
}

// BenchmarkBacklog reads the reference workload, in which each row is its own transaction.
func BenchmarkBacklog(b *testing.B) {
	const rows = 200_000
	s := openSite(b, testenv.PrivateMySQL(b, "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0").URL())
	simulator := simulate(b, s.url, sim.Options{NoRecord: true})
	head := s.head()
	require.NoError(b, simulator.Run(b.Context(), sim.Workload{Rows: rows + rows/100}))
	measure := func(name string, read func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				read()
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
	measure("raw read", func() {
		syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
			ServerID: 99, Host: s.config.Addr, User: s.config.User, Password: s.config.Passwd, Logger: slog.New(slog.DiscardHandler),
			RawModeEnabled: true, DiscardGTIDSet: true, ReadAheadBufferSize: 1 << 20, SynchronousEventHandler: &counter{left: rows},
		})
		defer syncer.Close()
		from, _ := parsePosition(head)
		streamer, err := syncer.StartSync(gomysql.Position{Name: from.File, Pos: uint32(from.Offset)})
		require.NoError(b, err)
		_, err = streamer.GetEvent(b.Context())
		require.ErrorIs(b, err, binlog.ErrEnough)
	})
	measure("Follow", func() { require.NoError(b, s.Follow(b.Context(), head, firstVersion, &counter{left: rows})) })
	measure("Read", func() { require.GreaterOrEqual(b, s.readAll().Rows(), rows) })
}
