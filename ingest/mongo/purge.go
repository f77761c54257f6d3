package mongo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"wfarchive/ingest/purging"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

var _ purging.Source = (*Source)(nil)

// Survey plans deletes only: a collection cannot be locked, so a drop would race with new rows.
func (s *Source) Survey(ctx context.Context, below int64) (*purging.Survey, error) {
	if err := s.requireIndexes(ctx); err != nil {
		return nil, err
	}
	all, err := s.collections(ctx, nil)
	if err != nil {
		return nil, err
	}
	tables, err := inEach(ctx, all, func(ctx context.Context, c collection) (purging.Table, error) {
		t, err := s.measure(ctx, c, below)
		return t, s.explain("measure "+c.name, err)
	})
	return &purging.Survey{Tables: tables}, err
}

func (s *Source) measure(ctx context.Context, c collection, below int64) (t purging.Table, err error) {
	// A sharded collection answers once for each shard.
	var shards []struct {
		Stats struct {
			Count  int64
			Size   int64 `bson:"totalSize"`
			Unused int64 `bson:"freeStorageSize"`
		} `bson:"storageStats"`
	}
	cursor, err := s.db.Collection(c.name).Aggregate(ctx, mongo.Pipeline{{{Key: "$collStats", Value: bson.M{"storageStats": bson.M{}}}}})
	if err == nil {
		err = cursor.All(ctx, &shards)
	}
	if err != nil {
		return t, err
	}
	t = purging.Table{Name: c.name, Method: purging.Delete}
	for _, shard := range shards {
		t.Kept, t.Bytes, t.Unused = t.Kept+shard.Stats.Count, t.Bytes+shard.Stats.Size, t.Unused+shard.Stats.Unused
	}
	t.Rows, err = s.db.Collection(c.name).CountDocuments(ctx, bson.M{c.midField(): bson.M{"$lt": below}})
	t.Kept = max(t.Kept-t.Rows, 0)
	t.Shrink = t.WorthShrinking()
	return t, err
}

// PurgeScript returns mongosh commands that delete every row below a mid, and give the disk back.
func (s *Source) PurgeScript(ctx context.Context, below int64) (string, error) {
	survey, err := s.Survey(ctx, below)
	if err != nil {
		return "", err
	}
	var script, compacts strings.Builder
	fmt.Fprintf(&script, "// Run in mongosh. Deletes the messages sent before %s, and gives their disk back; safe to run again.\n", schema.MidTime(below).Format(time.RFC3339))
	// As a JavaScript number, a mid would be rounded.
	fmt.Fprintf(&script, "db = db.getSiblingDB(%q);\nvar below = NumberLong(\"%d\");\n", s.db.Name(), below)
	for _, t := range purging.InOrder(survey.Tables) {
		fmt.Fprintf(&script, "db.%s.deleteMany({%s: {$lt: below}});\n", t.Name, collectionNamed(t.Name).midField())
		if t.Shrink {
			fmt.Fprintf(&compacts, "db.runCommand({compact: %q, force: true, freeSpaceTargetMB: 1});\n", t.Name)
		}
	}
	if compacts.Len() > 0 {
		fmt.Fprintf(&script, "// Deleted documents stay in the files for a while. Afterwards, run the lines below on each secondary too.\nsleep(%d);\n%s",
			(s.historyWindow(ctx) + checkpointInterval).Milliseconds(), &compacts)
	}
	return script.String(), nil
}

const (
	defaultHistory     = 5 * time.Minute
	checkpointInterval = time.Minute
)

// historyWindow is how long the server keeps deleted documents for readers of the past.
func (s *Source) historyWindow(ctx context.Context) time.Duration {
	var reply struct {
		Seconds int64 `bson:"minSnapshotHistoryWindowInSeconds"`
	}
	command := bson.D{{Key: "getParameter", Value: 1}, {Key: "minSnapshotHistoryWindowInSeconds", Value: 1}}
	if s.db.Client().Database("admin").RunCommand(ctx, command).Decode(&reply) != nil {
		return defaultHistory
	}
	return time.Duration(reply.Seconds) * time.Second
}

// CheckPurge halts unless the account may delete, compact, and see the members' lag.
func (s *Source) CheckPurge(ctx context.Context, _ []string) error {
	var reply struct {
		Info struct {
			Users      []bson.Raw `bson:"authenticatedUsers"`
			Privileges []struct {
				Resource struct {
					DB, Collection       *string
					Cluster, AnyResource bool
				}
				Actions []string
			} `bson:"authenticatedUserPrivileges"`
		} `bson:"authInfo"`
	}
	command := bson.D{{Key: "connectionStatus", Value: 1}, {Key: "showPrivileges", Value: true}}
	if err := s.db.RunCommand(ctx, command).Decode(&reply); err != nil {
		return s.explain("list its privileges", err)
	}
	missing := []string{"find", "remove", "compact", "replSetGetStatus"}
	for _, privilege := range reply.Info.Privileges {
		on := privilege.Resource
		if on.Cluster || on.AnyResource || on.DB != nil && (*on.DB == "" || *on.DB == s.db.Name()) && on.Collection != nil && *on.Collection == "" {
			missing = slices.DeleteFunc(missing, func(action string) bool {
				return slices.Contains(privilege.Actions, action) || slices.Contains(privilege.Actions, "anyAction")
			})
		}
	}
	if len(reply.Info.Users) > 0 && len(missing) > 0 {
		return fault.SourceSetup.Haltf(fmt.Sprintf(`run in mongosh, in the user's database: db.grantRolesToUser("USER", `+
			`[{role: "readWrite", db: %[1]q}, {role: "dbAdmin", db: %[1]q}, {role: "clusterMonitor", db: "admin"}])`, s.db.Name()),
			"the MongoDB user may not purge, for want of %s", strings.Join(missing, ", "))
	}
	_, err := s.checkPrivileges(ctx)
	return err
}

// purge is one session. Two at once only get in each other's way, so it takes no lock.
type purge struct {
	*Source
	purging.Job
	batch purging.Batch
	// bloated are the collections to compact.
	bloated []string
}

// BeginPurge has nothing to clear away.
func (s *Source) BeginPurge(ctx context.Context, job purging.Job) (purging.Session, error) {
	if err := job.Watch.Start(ctx, s, job.Watch); err != nil {
		return nil, err
	}
	return &purge{Source: s, Job: job}, nil
}

func (p *purge) Close() { p.Watch.Stop() }

func (p *purge) Purge(ctx context.Context, t purging.Table) error {
	c := collectionNamed(t.Name)
	var done int64
	for left := (schema.MidRange{From: schema.AllMids.From, To: p.Watch.Below}); !left.Empty(); {
		err := p.Step(ctx, func() error {
			mids, err := p.nextBatch(ctx, c, left)
			if err != nil {
				return err
			}
			rows, err := p.deleteRange(ctx, c, mids)
			if err == nil {
				left.From, done = mids.To, done+rows
			}
			return err
		})
		if err != nil {
			return err
		}
		p.Advanced(done)
	}
	if t.Shrink {
		p.bloated = append(p.bloated, t.Name)
	}
	return nil
}

// nextBatch returns the start of a range, in whole messages.
func (p *purge) nextBatch(ctx context.Context, c collection, left schema.MidRange) (schema.MidRange, error) {
	ascending := bson.M{c.midField(): 1}
	last, err := p.db.Collection(c.name).FindOne(ctx, bson.M{c.midField(): bson.M{"$gte": left.From, "$lt": left.To}},
		options.FindOne().SetSort(ascending).SetProjection(ascending).SetSkip(p.batch.Rows()-1)).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return left, nil
	}
	if err != nil {
		return left, err
	}
	mid, ok := wholeNumber(lookup(last, c.midField()))
	if !ok {
		return left, c.withoutMid(last)
	}
	return schema.MidRange{From: left.From, To: mid + 1}, nil
}

const codeTransactionTooLarge = 388

// deleteRange commits only when a majority has the deletes, which keeps the purge to their pace.
func (p *purge) deleteRange(ctx context.Context, c collection, mids schema.MidRange) (rows int64, err error) {
	err = p.db.Client().UseSession(ctx, func(ctx context.Context) error {
		session := mongo.SessionFromContext(ctx)
		if err := session.StartTransaction(options.Transaction().SetReadConcern(readconcern.Snapshot()).SetWriteConcern(writeconcern.Majority())); err != nil {
			return err
		}
		spared, began := p.Watch.Late(mids), time.Now()
		result, err := p.db.Collection(c.name).DeleteMany(ctx, bson.M{c.midField(): bson.M{"$gte": mids.From, "$lt": mids.To, "$nin": append([]int64{}, spared...)}})
		if err != nil {
			return err
		}
		rows = result.DeletedCount
		p.batch.Took(rows, time.Since(began))
		if err := p.catchUp(mongo.NewSessionContext(ctx, nil), c); err != nil {
			return err
		}
		if err := p.Watch.Confirm(mids, spared); err != nil {
			return err
		}
		return session.CommitTransaction(ctx)
	})
	if refusal, ok := errors.AsType[mongo.ServerError](err); ok && (refusal.HasErrorLabel("TransientTransactionError") || refusal.HasErrorCode(codeTransactionTooLarge)) {
		p.batch.Halve()
		return 0, purging.Busy("MongoDB turned down a transaction on " + c.name + ": " + err.Error())
	}
	return rows, err
}

// catchUp returns once the watch has read all that is committed by now.
func (p *purge) catchUp(ctx context.Context, c collection) error {
	now, err := p.Now(ctx)
	if err != nil {
		return err
	}
	return p.Watch.Await(ctx, c.name, func(readThrough time.Time) bool { return readThrough.After(now) })
}

// Lagging leaves out hidden members, which may be delayed on purpose. Behind a router, the majority alone sets the pace.
func (p *purge) Lagging(ctx context.Context) (string, error) {
	st, err := p.status(ctx)
	if err != nil || st.sharded() || len(st.Hosts)+len(st.Passives) < 2 {
		return "", err
	}
	var set struct {
		Members []struct {
			Name    string
			State   string    `bson:"stateStr"`
			Applied time.Time `bson:"optimeDate"`
			// Heard is when the member last said how far it is.
			Heard time.Time `bson:"lastHeartbeat"`
		}
	}
	if err := p.admin(ctx, "replSetGetStatus", &set); err != nil {
		return "", p.explain("see the members' lag", err)
	}
	for _, member := range set.Members {
		// An idle primary writes every ten seconds, and a member's word is up to two old.
		lag := min(st.LastWrite.At.Sub(member.Applied), member.Heard.Sub(member.Applied))
		if member.State == "SECONDARY" && lag > purging.MaxReplicaLag && slices.Contains(slices.Concat(st.Hosts, st.Passives), member.Name) {
			return fmt.Sprintf("the member %s is %s behind", member.Name, lag.Round(time.Second)), nil
		}
	}
	return "", nil
}

// Finish compacts on each member, since that is not replicated.
func (p *purge) Finish(ctx context.Context) error {
	if len(p.bloated) == 0 {
		return nil
	}
	if err := p.awaitHistory(ctx); err != nil {
		return err
	}
	members, err := p.members(ctx)
	defer func() {
		for _, member := range members {
			_ = member.Disconnect(context.WithoutCancel(ctx))
		}
	}()
	if err != nil {
		return err
	}
	for _, name := range p.bloated {
		for _, member := range members {
			if err := p.Step(ctx, func() error { return p.compact(ctx, member, name) }); err != nil {
				return fmt.Errorf("compact %s: %w", name, err)
			}
		}
		p.Shrunk(name)
	}
	return nil
}

// awaitHistory goes by the last write, as the server does. An idle one writes every ten seconds.
func (p *purge) awaitHistory(ctx context.Context) error {
	const slack = 2 * time.Second
	until, err := p.Now(ctx)
	until = until.Add(p.historyWindow(ctx) + slack)
	for err == nil {
		var st *status
		if st, err = p.status(ctx); err != nil || st.sharded() || st.LastWrite.At.After(until) {
			break
		}
		p.Waiting(fmt.Sprintf("MongoDB keeps deleted documents in its files for another %s", max(until.Sub(st.Clock).Round(time.Second), time.Second)))
		stage.Sleep(ctx, time.Second)
	}
	return err
}

// members connects to each that holds data and is not hidden.
func (p *purge) members(ctx context.Context) (members []*mongo.Client, err error) {
	st, err := p.status(ctx)
	if err != nil {
		return nil, err
	}
	if st.sharded() {
		return nil, fault.Haltf("run `compact` on the members of each shard", "the rows are deleted, but a router cannot give their disk back")
	}
	for _, host := range slices.Concat(st.Hosts, st.Passives) {
		alone := options.Client().SetAppName("wfarchive").SetServerSelectionTimeout(selectionTimeout).SetHosts([]string{host}).SetDirect(true)
		alone.Auth, alone.TLSConfig = p.settings.Auth, p.settings.TLSConfig
		member, err := mongo.Connect(alone)
		if err != nil {
			return members, err
		}
		members = append(members, member)
	}
	return members, nil
}

func (p *purge) compact(ctx context.Context, member *mongo.Client, name string) error {
	return member.Database(p.db.Name()).RunCommand(ctx, bson.D{{Key: "compact", Value: name}, {Key: "force", Value: true}, {Key: "freeSpaceTargetMB", Value: 1}}).Err()
}
