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

// storage is what a collection takes on disk, with its indexes.
type storage struct {
	Count   int64
	Bytes   int64 `bson:"totalSize"`
	Unused  int64 `bson:"freeStorageSize"`
	Indexes int64 `bson:"nindexes"`
}

func storageOf(ctx context.Context, c *mongo.Collection) (all storage, err error) {
	// A sharded collection answers once for each shard.
	var shards []struct {
		Stats storage `bson:"storageStats"`
	}
	cursor, err := c.Aggregate(ctx, mongo.Pipeline{{{Key: "$collStats", Value: bson.M{"storageStats": bson.M{}}}}})
	if err == nil {
		err = cursor.All(ctx, &shards)
	}
	for _, shard := range shards {
		all = storage{all.Count + shard.Stats.Count, all.Bytes + shard.Stats.Bytes, all.Unused + shard.Stats.Unused, shard.Stats.Indexes}
	}
	return all, err
}

func (s *Source) measure(ctx context.Context, c collection, below int64) (purging.Table, error) {
	stored, err := storageOf(ctx, s.db.Collection(c.name))
	t := purging.Table{Name: c.name, Method: purging.Delete, Bytes: stored.Bytes, Unused: stored.Unused}
	if err != nil {
		return t, err
	}
	t.Rows, err = s.db.Collection(c.name).CountDocuments(ctx, bson.M{c.midField(): bson.M{"$lt": below}})
	t.Kept = max(stored.Count-t.Rows, 0)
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
			(s.historyWindow(ctx) + cleanupTime).Milliseconds(), &compacts)
	}
	return script.String(), nil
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
	missing := []string{"find", "insert", "remove", "compact", "replSetGetStatus"}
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
	bloated []purging.Table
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
		p.bloated = append(p.bloated, t)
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
