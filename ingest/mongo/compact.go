package mongo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/ingest/purging"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
)

// A deleted document stays in its file for the server's history window, and then until a
// clean-up pass comes by, which no command starts. Only after both does compact free its space.
const (
	defaultHistory = 5 * time.Minute
	// cleanupTime covers two of those passes.
	cleanupTime = 11 * time.Minute
	// MongoDB compacts no file of less.
	smallestFile = 1 << 20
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

// Finish compacts on each member, since that is not replicated. A collection
// that stays large is not reported as shrunk, so the next purge tries it once more.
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
	began := time.Now()
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		last := time.Since(began) > cleanupTime
		var large []purging.Table
		for _, t := range p.bloated {
			if small, err := p.compact(ctx, members, t); err != nil {
				return fmt.Errorf("compact %s: %w", t.Name, err)
			} else if small || last && t.Goal > 0 {
				p.Shrunk(t.Name)
			} else {
				large = append(large, t)
			}
		}
		if p.bloated = large; len(large) == 0 || last {
			return nil
		}
		p.Waiting(fmt.Sprintf("MongoDB has yet to clear the deleted documents out of %d collections", len(large)))
		if !stage.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// compact reports whether every member has given back most of what was planned.
func (p *purge) compact(ctx context.Context, members []member, t purging.Table) (small bool, err error) {
	if t.Kept == 0 {
		p.touch(ctx, t.Name)
	}
	small = true
	for _, member := range members {
		db := member.Database(p.db.Name())
		err := p.Step(ctx, func() error {
			return db.RunCommand(ctx, bson.D{{Key: "compact", Value: t.Name}, {Key: "force", Value: true}, {Key: "freeSpaceTargetMB", Value: 1}}).Err()
		})
		if err != nil {
			return false, err
		}
		now, err := storageOf(ctx, db.Collection(t.Name))
		if err != nil {
			return false, err
		}
		if now.Count == 0 && !member.primary {
			// touch does not reach it, so there is nothing to wait for.
			now.Bytes -= now.Unused
		}
		small = small && now.Bytes <= t.Bytes-t.Freed()+max(t.Freed()/8, (1+now.Indexes)*smallestFile)
	}
	return small, nil
}

// touch writes a document and takes it back. An empty file ends in its checkpoint, which compact
// moves only if the file was written to. A failure shows as a file that stays large.
func (p *purge) touch(ctx context.Context, name string) {
	_ = p.db.Client().UseSession(ctx, func(ctx context.Context) error {
		if err := mongo.SessionFromContext(ctx).StartTransaction(); err != nil {
			return err
		}
		// The session's end aborts the transaction.
		_, err := p.db.Collection(name).InsertOne(ctx, bson.M{})
		return err
	})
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

type member struct {
	*mongo.Client
	primary bool
}

// members connects to each that holds data and is not hidden.
func (p *purge) members(ctx context.Context) (members []member, err error) {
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
		client, err := mongo.Connect(alone)
		if err != nil {
			return members, err
		}
		members = append(members, member{client, host == st.Me})
	}
	return members, nil
}
