package mongo

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"wfarchive/ingest"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/fault"
	"wfarchive/internal/freeport"
	"wfarchive/schema"
)

func TestElectionsUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	set := testenv.PrivateMongoSet(t, 3)
	f := newFixture(t, set.URL())
	f.requirePurgeWaitsForAMember(set)
	saved := f.head()

	var written atomic.Int64
	writing, stopWriting := context.WithCancel(t.Context())
	defer stopWriting()
	go func() {
		durable := f.writer.Collection(bodies, options.Collection().SetWriteConcern(writeconcern.Majority()))
		for writing.Err() == nil {
			_, err := durable.InsertOne(writing, bodyDoc(firstMid+written.Load()))
			if err == nil || mongo.IsDuplicateKeyError(err) {
				written.Add(1)
			}
		}
	}()

	// As ingest does, start again from the last checkpoint after every failure.
	versionOf := map[int64]uint64{}
	r := f.follow(saved)
	readOn := func() {
		t.Helper()
		deadline := time.Now().Add(eventually)
		for goal := int(written.Load()) + 50; len(versionOf) < goal; time.Sleep(poll) {
			require.True(t, time.Now().Before(deadline), "%d of %d bodies arrived", len(versionOf), goal)
			ended := r.ended()
			calls, checkpoints := r.snapshot()
			for _, c := range calls {
				if version, seen := versionOf[c.body.Mid]; seen && version != c.version {
					t.Fatalf("mid %d got the versions %d and %d", c.body.Mid, version, c.version)
				}
				versionOf[c.body.Mid] = c.version
			}
			if len(checkpoints) > 0 {
				saved = checkpoints[len(checkpoints)-1]
			}
			if ended {
				require.False(t, fault.IsHalt(r.err), r.err)
				r = f.follow(saved)
			}
		}
	}
	readOn()
	f.command("admin", "replSetStepDown", 20, "secondaryCatchUpPeriodSecs", 19)
	readOn()
	primary, err := set.Primary(t.Context())
	require.NoError(t, err)
	primary.Kill()
	readOn()
	for i := int64(1); i < int64(len(versionOf)); i++ {
		require.Greater(t, versionOf[firstMid+i], versionOf[firstMid+i-1])
	}
}

func TestTTLDeletesArePastRetention(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.PrivateMongo(t, "--setParameter", "ttlMonitorSleepSecs=1").URL())
	for _, name := range []string{bodies, timeline} {
		f.index(name, "_dt", options.Index().SetExpireAfterSeconds(3600))
	}
	f.index(groups, "_dt", options.Index().SetExpireAfterSeconds(1).SetPartialFilterExpression(bson.M{"_gid": "other"}))
	r := f.follow(f.head())
	mid := wildfiretest.NewMid(time.Now(), 1, 0)
	row := func(mid int64) bson.M {
		return with(with(rowDoc(mid, "alice"), "_id", bson.NewObjectIDFromTimestamp(schema.MidTime(mid))), "_gid", "g")
	}
	f.insert(bodies, bodyDoc(mid), bodyDoc(mid+1))
	f.insert(timeline, row(mid), row(mid+1))
	f.insert(groups, row(firstMid))
	f.remove(bodies, bson.M{"_id": mid})
	f.remove(timeline, bson.M{"_mid": mid})
	f.remove(groups, bson.M{})
	f.drain(r)
	time.Sleep(expiryFreshness) // until then, the TTL just read still counts
	for _, name := range []string{bodies, timeline} {
		f.command(f.db.Name(), "collMod", name, "index", bson.M{"keyPattern": bson.M{"_dt": 1}, "expireAfterSeconds": 3})
	}
	var expired []bool
	require.Eventually(t, func() bool {
		calls, _ := r.snapshot()
		expired = nil
		for _, c := range calls {
			if c.deletion.Table != "" {
				expired = append(expired, c.deletion.Age.Written <= c.deletion.KeptFrom.Unix())
			}
		}
		return len(expired) == 5
	}, eventually, poll)
	require.Equal(t, []bool{false, false, false, true, true}, expired)
}

func TestRolledOverOplogIsAGap(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.PrivateMongo(t, "--oplogSize", "1", "--syncdelay", "1").URL())
	window, err := f.LogRetention(t.Context())
	require.NoError(t, err)
	require.Zero(t, window)
	idle := f.follow(f.head())
	f.insert(bodies, bodyDoc(firstMid))
	f.drain(idle)
	stale := idle.latest()

	// The follower that keeps running outlives the changes it saw last.
	elsewhere := f.writer.Client().Database("elsewhere").Collection("noise")
	for deadline := time.Now().Add(eventually); f.resume(stale.position).Gap == ""; {
		require.True(t, time.Now().Before(deadline), "the oplog did not roll over")
		f.must(elsewhere.InsertOne(t.Context(), bson.M{"noise": make([]byte, 200<<10)}))
		f.drain(idle)
	}
	f.insert(bodies, bodyDoc(firstMid+1))
	require.Len(t, f.drain(idle), 2)
	require.Empty(t, f.resume(idle.latest().position).Gap)

	err = f.failure(f.follow(stale))
	require.True(t, fault.IsHalt(err), err)
	require.ErrorContains(t, err, "no longer holds the position")
	f.command("admin", "replSetResizeOplog", 1, "size", 1000.0)
	f.insert(bodies, bodyDoc(firstMid+2))
	calls := f.drain(f.follow(checkpoint{position: f.resume(stale.position).Position}))
	require.Equal(t, firstMid+2, calls[len(calls)-1].body.Mid)
	require.Equal(t, fault.Warning, f.finding("oplog window").Verdict)
}

func (f *fixture) finding(check string) fault.Finding {
	findings := f.Diagnose(f.t.Context())
	return findings[slices.IndexFunc(findings, func(found fault.Finding) bool { return found.Check == check })]
}

func TestAnotherReplicaSetIsAGap(t *testing.T) {
	t.Parallel()
	first := newFixture(t, testenv.Mongo(t))
	idle := first.head()
	r := first.follow(idle)
	first.insert(bodies, bodyDoc(firstMid))
	first.drain(r)
	second := newFixture(t, testenv.PrivateMongo(t).URL())
	second.insert(bodies, bodyDoc(firstMid+1))

	resumption := second.resume(idle.position)
	require.Contains(t, resumption.Gap, "another replica set")
	require.Equal(t, []string{"body"}, names(second.drain(second.follow(checkpoint{position: resumption.Position}))))

	// A restored copy has the same id, and a user with only the read role sees none.
	anonymous, err := parsePosition(r.latest().position)
	require.NoError(t, err)
	anonymous.SetID = ""
	require.Equal(t, ingest.Resumption{Position: anonymous.String()}, first.resume(anonymous.String()))
	unwitnessed := anonymous
	unwitnessed.WitnessTime = 0
	require.True(t, first.resume(unwitnessed.String()).Unproven)
	require.NotEmpty(t, second.resume(anonymous.String()).Gap)
	anonymous.After, anonymous.Token = anonymous.time(), nil
	require.Contains(t, second.resume(anonymous.String()).Gap, "restored or replaced")
	require.Contains(t, second.resume("mysql-bin.000001:4").Gap, "not a MongoDB position")
}

func TestSilentServerIsAnOutage(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateMongo(t)
	f := newFixture(t, server.URL())
	f.timeout = 3 * time.Second
	r := f.follow(f.head())
	f.drain(r)
	require.NoError(t, syscall.Kill(server.PID(), syscall.SIGSTOP))
	err := f.failure(r)
	require.NoError(t, syscall.Kill(server.PID(), syscall.SIGCONT))
	require.Error(t, err)
	require.False(t, fault.IsHalt(err), err)
	f.insert(bodies, bodyDoc(firstMid))
	require.Equal(t, []string{"body"}, names(f.drain(f.follow(r.latest()))))
}

func TestStandaloneIsRefused(t *testing.T) {
	t.Parallel()
	_, err := Open(t.Context(), testenv.PrivateMongoStandalone(t).URL())
	require.True(t, fault.IsHalt(err), err)
	require.ErrorContains(t, err, "rs.initiate()")
}

func TestReadRoleIsEnough(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte(rand.Text()), 0o600))
	server := testenv.PrivateMongo(t, "--keyFile", keyFile)
	as := func(login string) string { return strings.Replace(server.URL(), "://", "://"+login+"@", 1) }
	// The first user may be created from localhost without a login.
	owner := newFixture(t, server.URL())
	owner.command("admin", "createUser", "root", "pwd", "root", "roles", bson.A{"root"})
	owner = newFixture(t, as("root:root")+"&authSource=admin")
	owner.command(owner.db.Name(), "createUser", "reader", "pwd", "hunter/2", "roles", bson.A{})

	_, err := Open(t.Context(), as("reader:hunter3"))
	require.True(t, fault.IsHalt(err), err)
	require.NotContains(t, err.Error(), "hunter")
	f := newFixture(t, as("reader:hunter%2F2"))
	refused := f.finding("privileges")
	require.Equal(t, fault.Failed, refused.Verdict)
	require.Contains(t, refused.Fix, `{role: "read", db: "wfchat"}`)

	owner.command(owner.db.Name(), "grantRolesToUser", "reader", "roles", bson.A{"read"})
	r := f.follow(f.head())
	owner.insert(timeline, rowDoc(firstMid, "alice"), rowDoc(firstMid, "bob"))
	owner.remove(timeline, bson.M{"_uid": "bob"})
	require.Equal(t, []string{"row alice", "row bob", "delete row", "end"}, names(f.drain(r)))
	f.must(f.Read(t.Context(), nil, schema.AllMids, 1<<20))
	for _, finding := range f.Diagnose(t.Context()) {
		require.LessOrEqual(t, finding.Verdict, fault.Warning, finding)
	}
	require.Equal(t, fault.Warning, f.finding("replica set").Verdict)
	owner.command(owner.db.Name(), "grantRolesToUser", "reader", "roles", bson.A{bson.M{"role": "clusterMonitor", "db": "admin"}})
	require.Equal(t, fault.Passed, f.finding("replica set").Verdict)

	require.ErrorContains(t, f.CheckPurge(t.Context(), nil), "insert, remove, compact")
	owner.command(owner.db.Name(), "grantRolesToUser", "reader", "roles", bson.A{"readWrite", "dbAdmin"})
	require.NoError(t, f.CheckPurge(t.Context(), nil))
	f.purgeWhole(f.beginPurge(jobBelow(firstMid+1)), timeline)
}

func TestOpenExplainsInOneLineWithoutSecrets(t *testing.T) {
	t.Parallel()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	defer port.Close()
	for form, want := range map[string]string{
		"mongodb://u:hunter2@%s/?serverSelectionTimeoutMS=500":     "cannot reach a MongoDB primary at " + port.Addr(),
		"mongodb://u:hunter%%zz@%s/":                               "the credentials",
		"mongodb://u:hunter@2/x?y@%s/":                             "the credentials",
		"mongodb://u:hunter2@%s/?tlsCAFile=/no/such.pem":           "CA file",
		"mongodb://%s/?tlsCertificateKeyFilePassword=hunter%%zz":   "the source URL",
		"mongodb+srv://u:hunter2@%s/":                              "port",
		"u:hunter2@%s":                                             "not a MongoDB URL",
		"mongodb://u:hunter2@%s/?serverSelectionTimeoutMS=tuesday": "serverSelectionTimeoutMS",
	} {
		_, err := Open(t.Context(), fmt.Sprintf(form, port.Addr()))
		require.ErrorContains(t, err, want, form)
		require.NotContains(t, err.Error(), "hunter", form)
		require.NotContains(t, err.Error(), "\n", form)
		require.Equal(t, !strings.HasPrefix(want, "cannot reach"), fault.IsHalt(err), form)
	}
}
