package ingest_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/ingest/mongo"
	"wfarchive/ingest/mysql"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/testbatch"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

var contract = map[string]func(*testing.T, *sim.Sim, ingest.Reader){
	"the log and a copy give the same events":    sameEvents,
	"versions are the same from any position":    sameVersions,
	"a watermark covers every earlier commit":    watermarks,
	"reads keep to their range and their size":   ranges,
	"another kind of position is never followed": foreignPosition,
}

func TestSourceContract(t *testing.T) {
	sources := map[string]struct {
		create func(testing.TB) string
		open   func(context.Context, string) (ingest.Source, error)
	}{
		"MySQL":   {testenv.MySQL, func(ctx context.Context, url string) (ingest.Source, error) { return mysql.Open(ctx, url) }},
		"MongoDB": {testenv.Mongo, func(ctx context.Context, url string) (ingest.Source, error) { return mongo.Open(ctx, url) }},
	}
	for kind, server := range sources {
		for name, run := range contract {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				url := server.create(t)
				site, err := sim.Open(t.Context(), url, sim.Options{LazyTables: true, XOR: true})
				require.NoError(t, err)
				defer site.Close()
				source, err := server.open(t.Context(), url)
				require.NoError(t, err)
				defer source.Close()
				run(t, site, source)
			})
		}
	}
}

type boundary struct {
	position    string
	version     uint64
	readThrough time.Time
	// changes counts those that came before it.
	changes int
}

// recording is a Log that expects rows alone.
type recording struct {
	ingest.Log
	put        schema.Batch
	versions   []uint64
	deleting   bool
	mu         sync.Mutex
	boundaries []boundary
	t          *testing.T
}

func (r *recording) note(version uint64, deletes bool) error {
	r.versions, r.deleting = append(r.versions, version), r.deleting || deletes
	return nil
}

func (r *recording) PutBody(body *schema.Body) error {
	r.put.Bodies = append(r.put.Bodies, body)
	return r.note(body.Version, false)
}

func (r *recording) PutDelivery(row *schema.Delivery) error {
	r.put.Deliveries = append(r.put.Deliveries, row)
	return r.note(row.Version, false)
}

func (r *recording) DeleteBody(body *schema.Body, _ ingest.Deletion) error {
	return r.note(body.Version, true)
}

func (r *recording) DeleteDelivery(row *schema.Delivery, _ ingest.Deletion) error {
	return r.note(row.Version, true)
}

func (r *recording) EndTransaction() { r.deleting = false }

func (r *recording) Reached(position string, version uint64, readThrough time.Time) {
	assert.False(r.t, r.deleting, "a boundary inside a transaction")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.boundaries = append(r.boundaries, boundary{position, version, readThrough, len(r.versions)})
}

func (r *recording) awaitPresent(source ingest.Follower) {
	now, err := source.Now(r.t.Context())
	require.NoError(r.t, err)
	require.Eventually(r.t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.boundaries) > 0 && r.boundaries[len(r.boundaries)-1].readThrough.After(now)
	}, timeout, poll)
}

// record follows the log while write runs, and on to the present.
func record(t *testing.T, source ingest.Follower, from boundary, write func(*recording)) *recording {
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	r := &recording{t: t}
	following.Go(func() { assert.ErrorIs(t, source.Follow(ctx, from.position, from.version, r), context.Canceled) })
	write(r)
	r.awaitPresent(source)
	return r
}

func head(t *testing.T, source ingest.Follower) boundary {
	position, err := source.Head(t.Context())
	require.NoError(t, err)
	return boundary{position: position, version: 1}
}

func send(t *testing.T, site *sim.Sim) int64 {
	mid, err := site.Send(t.Context(), sim.Message{From: "alice", Target: "bob"})
	require.NoError(t, err)
	return mid
}

func sameEvents(t *testing.T, site *sim.Sim, source ingest.Reader) {
	send(t, site)
	from, second := head(t, source), send(t, site)
	logged := &record(t, source, from, func(*recording) { send(t, site) }).put
	copied, err := source.Read(t.Context(), nil, schema.MidRange{From: second, To: schema.AllMids.To}, 1<<20)
	require.NoError(t, err)
	require.Equal(t, 6, copied.Rows())
	for _, batch := range []*schema.Batch{logged, copied} {
		for _, body := range batch.Bodies {
			body.Version = 0
		}
		for _, row := range batch.Deliveries {
			row.Version = 0
		}
	}
	require.Equal(t, testbatch.Lines(copied), testbatch.Lines(logged))
}

func sameVersions(t *testing.T, site *sim.Sim, source ingest.Reader) {
	live := record(t, source, head(t, source), func(r *recording) {
		r.awaitPresent(source)
		mid := send(t, site)
		r.awaitPresent(source)
		require.NoError(t, site.DeleteForUser(t.Context(), "bob", mid))
		require.NoError(t, site.DeleteBody(t.Context(), mid))
		send(t, site)
	})
	require.Len(t, live.versions, 8)
	for i, version := range live.versions[1:] {
		require.GreaterOrEqual(t, version, live.versions[i]+16)
	}
	for _, from := range slices.CompactFunc(live.boundaries, func(a, b boundary) bool { return a.changes == b.changes }) {
		resumption, err := source.Resume(t.Context(), from.position)
		require.NoError(t, err)
		require.Equal(t, ingest.Resumption{Position: from.position}, resumption)
		again := record(t, source, from, func(*recording) {})
		require.True(t, slices.Equal(live.versions[from.changes:], again.versions), from.position)
	}
}

func watermarks(t *testing.T, site *sim.Sim, source ingest.Reader) {
	const rowsPerMessage = 3
	var committedBy []time.Time
	log := record(t, source, head(t, source), func(r *recording) {
		r.awaitPresent(source)
		for i := range 100 {
			send(t, site)
			now, err := source.Now(t.Context())
			require.NoError(t, err)
			committedBy = append(committedBy, now)
			time.Sleep(time.Duration(i%7) * time.Millisecond)
		}
	})
	require.Len(t, log.versions, rowsPerMessage*len(committedBy))
	for _, reached := range log.boundaries {
		earlier, _ := slices.BinarySearchFunc(committedBy, reached.readThrough, time.Time.Compare)
		require.GreaterOrEqual(t, reached.changes, rowsPerMessage*earlier)
	}
}

func ranges(t *testing.T, site *sim.Sim, source ingest.Reader) {
	first, second, third := send(t, site), send(t, site), send(t, site)
	between := schema.MidRange{From: first + 1, To: third}
	next, found, err := source.NextMid(t.Context(), nil, between)
	require.NoError(t, err)
	require.Equal(t, []any{second, true}, []any{next, found})
	_, found, err = source.NextMid(t.Context(), nil, schema.MidRange{From: second + 1, To: third})
	require.NoError(t, err)
	require.False(t, found)

	batch, err := source.Read(t.Context(), nil, between, 1<<20)
	require.NoError(t, err)
	require.Equal(t, 3, batch.Rows())
	_, err = source.Read(t.Context(), nil, between, batch.Footprint())
	require.NoError(t, err)
	_, err = source.Read(t.Context(), nil, between, batch.Footprint()-1)
	require.ErrorIs(t, err, ingest.ErrTooLarge)
	bodies, err := source.Read(t.Context(), ingest.Tables(wildfire.BodyTable), schema.AllMids, 1<<20)
	require.NoError(t, err)
	require.Equal(t, []int{3, 0}, []int{len(bodies.Bodies), len(bodies.Deliveries)})
}

func foreignPosition(t *testing.T, _ *sim.Sim, source ingest.Reader) {
	resumption, err := source.Resume(t.Context(), `{"other":1}`)
	require.True(t, fault.IsHalt(err) || resumption.Gap != "", err)
	require.True(t, fault.IsHalt(source.Follow(t.Context(), `{"other":1}`, 1, &recording{t: t})))
}
