package mongo

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/ingest"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	bodies   = "t_messages_0"
	timeline = "t_user_messages_1"
	groups   = "t_group_messages_2"
	// eventually is only ever reached by a failing test.
	eventually = time.Minute
	poll       = 10 * time.Millisecond
)

var firstMid = wildfiretest.NewMid(time.Date(2025, 3, 15, 4, 0, 0, 0, time.UTC), 1, 0)

// textHi is the MessageContent of the text "hi".
var textHi = []byte{0x08, 0x01, 0x12, 0x02, 'h', 'i', 0x40, 0x03}

func bodyDoc(mid int64) bson.M {
	return bson.M{"_id": mid, "_from": "bob", "_data": textHi, "_searchable_key": "hi", "_dt": schema.MidTime(mid)}
}

func rowDoc(mid int64, user string) bson.M {
	return bson.M{"_mid": mid, "_uid": user, "_type": 0, "_target": "alice|bob", "_line": 0, "_cont_type": 1, "_dt": time.Now()}
}

func with(document bson.M, field string, value any) bson.M {
	document[field] = value
	return document
}

// fixture is a Source, and a client of its own that plays Wildfire.
type fixture struct {
	*Source
	t      testing.TB
	writer *mongo.Database
}

func newFixture(t testing.TB, url string) *fixture {
	t.Helper()
	source, err := Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	return &fixture{source, t, connect(t, url).Database(source.db.Name())}
}

func connect(t testing.TB, url string) *mongo.Client {
	t.Helper()
	client, err := mongo.Connect(options.Client().SetHeartbeatInterval(500 * time.Millisecond).ApplyURI(url))
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client
}

func (f *fixture) must(_ any, err error) {
	f.t.Helper()
	require.NoError(f.t, err)
}

func (f *fixture) insert(name string, documents ...any) {
	f.t.Helper()
	f.must(f.writer.Collection(name).InsertMany(f.t.Context(), documents))
}

func (f *fixture) remove(name string, filter bson.M) {
	f.t.Helper()
	f.must(f.writer.Collection(name).DeleteMany(f.t.Context(), filter))
}

func (f *fixture) set(name string, filter, values bson.M) {
	f.t.Helper()
	f.must(f.writer.Collection(name).UpdateOne(f.t.Context(), filter, bson.M{"$set": values}))
}

func (f *fixture) index(name, field string, settings *options.IndexOptionsBuilder) {
	f.t.Helper()
	f.must(f.writer.Collection(name).Indexes().CreateOne(f.t.Context(), mongo.IndexModel{Keys: bson.M{field: 1}, Options: settings}))
}

// command takes names and values in turn.
func (f *fixture) command(database string, pairs ...any) {
	f.t.Helper()
	var command bson.D
	for pair := range slices.Chunk(pairs, 2) {
		command = append(command, bson.E{Key: pair[0].(string), Value: pair[1]})
	}
	require.NoError(f.t, f.writer.Client().Database(database).RunCommand(f.t.Context(), command).Err())
}

// checkpoint is one call of Reached, after so many calls of other kinds.
type checkpoint struct {
	position    string
	version     uint64
	readThrough time.Time
	calls       int
}

func (f *fixture) head() checkpoint {
	f.t.Helper()
	position, err := f.Head(f.t.Context())
	require.NoError(f.t, err)
	return checkpoint{position: position, version: 1}
}

func (f *fixture) resume(position string) ingest.Resumption {
	f.t.Helper()
	resumption, err := f.Resume(f.t.Context(), position)
	require.NoError(f.t, err)
	return resumption
}

// call is one call of a Log.
type call struct {
	name     string
	version  uint64
	body     *schema.Body
	row      *schema.Delivery
	deletion ingest.Deletion
	problem  *fault.Halt
}

// recorder is a Log that keeps what it is given.
type recorder struct {
	allowGaps bool
	// delay, if set, holds up every call.
	delay time.Duration
	done  chan struct{}
	err   error
	stop  func()

	mutex       sync.Mutex
	calls       []call
	checkpoints []checkpoint
}

func (f *fixture) follow(from checkpoint) *recorder { return f.followInto(from, new(recorder)) }

func (f *fixture) followInto(from checkpoint, r *recorder) *recorder {
	ctx, cancel := context.WithCancel(f.t.Context())
	r.done = make(chan struct{})
	r.stop = func() { cancel(); <-r.done }
	f.t.Cleanup(r.stop)
	go func() {
		defer close(r.done)
		r.err = f.Follow(ctx, from.position, from.version, r)
	}()
	return r
}

// drain returns the calls so far, once readThrough has passed the present.
func (f *fixture) drain(r *recorder) []call {
	f.t.Helper()
	now, err := f.Now(f.t.Context())
	require.NoError(f.t, err)
	require.Eventually(f.t, func() bool { return r.ended() || r.latest().readThrough.After(now) }, eventually, poll)
	if r.ended() {
		require.NoError(f.t, r.err)
	}
	calls, _ := r.snapshot()
	return calls
}

func (f *fixture) failure(r *recorder) error {
	f.t.Helper()
	require.Eventually(f.t, r.ended, eventually, poll)
	return r.err
}

func (r *recorder) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *recorder) snapshot() ([]call, []checkpoint) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clip(r.calls), slices.Clip(r.checkpoints)
}

func (r *recorder) latest() checkpoint {
	if _, checkpoints := r.snapshot(); len(checkpoints) > 0 {
		return checkpoints[len(checkpoints)-1]
	}
	return checkpoint{}
}

func (r *recorder) add(c call) error {
	time.Sleep(r.delay)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.calls = append(r.calls, c)
	return nil
}

func (r *recorder) PutBody(body *schema.Body) error {
	return r.add(call{name: "body", version: body.Version, body: body})
}

func (r *recorder) PutDelivery(row *schema.Delivery) error {
	return r.add(call{name: "row " + row.User, version: row.Version, row: row})
}

func (r *recorder) DeleteBody(body *schema.Body, deletion ingest.Deletion) error {
	return r.add(call{name: "delete body", version: body.Version, body: body, deletion: deletion})
}

func (r *recorder) DeleteDelivery(row *schema.Delivery, deletion ingest.Deletion) error {
	return r.add(call{name: "delete row", version: row.Version, row: row, deletion: deletion})
}

func (r *recorder) EndTransaction() { _ = r.add(call{name: "end"}) }

func (r *recorder) Emptied(table string, version uint64, _ time.Time) {
	_ = r.add(call{name: "emptied " + table, version: version})
}

func (r *recorder) Trimmed(table string, version uint64, _ time.Time, _ int64) {
	_ = r.add(call{name: "trimmed " + table, version: version})
}

func (r *recorder) Filled(table string, version uint64) {
	_ = r.add(call{name: "filled " + table, version: version})
}

func (r *recorder) Unreadable(table string, version uint64, _ time.Time, problem *fault.Halt) error {
	if !r.allowGaps {
		return problem
	}
	return r.add(call{name: "unreadable " + table, version: version, problem: problem})
}

func (r *recorder) Reached(position string, version uint64, readThrough time.Time) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.checkpoints = append(r.checkpoints, checkpoint{position, version, readThrough, len(r.calls)})
}

func names(calls []call) (all []string) {
	for _, c := range calls {
		all = append(all, c.name)
	}
	return all
}

func versions(calls []call) (all []string) {
	for _, c := range calls {
		all = append(all, fmt.Sprint(c.name, " ", c.version))
	}
	return all
}

// requireReplayable checks the spacing of a finished recording's versions, and
// that reading again from each of its checkpoints gives the same.
func (f *fixture) requireReplayable(r *recorder) {
	f.t.Helper()
	calls, checkpoints := r.snapshot()
	var free uint64
	for _, c := range calls {
		if c.name == "end" {
			continue
		}
		require.GreaterOrEqual(f.t, c.version, free, c.name)
		if free = c.version + 16; c.problem != nil || c.name == "filled "+timeline {
			free = c.version + schema.CopyVersions
		}
	}
	checkpoints = slices.CompactFunc(slices.Clone(checkpoints), func(a, b checkpoint) bool { return a.position == b.position })
	replays := make([]*recorder, len(checkpoints))
	for i, from := range checkpoints {
		require.Equal(f.t, ingest.Resumption{Position: from.position}, f.resume(from.position))
		replays[i] = f.followInto(from, &recorder{allowGaps: true})
	}
	for i, from := range checkpoints {
		require.Equal(f.t, versions(calls[from.calls:]), versions(f.drain(replays[i])), from.position)
		replays[i].stop()
	}
}
