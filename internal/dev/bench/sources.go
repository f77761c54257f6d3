package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"wfarchive/ingest"
	mongosource "wfarchive/ingest/mongo"
	mysqlsource "wfarchive/ingest/mysql"
	"wfarchive/internal/dev/bench/peer"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
)

const day = 24 * time.Hour

var (
	keptMySQL = keepable{folder: "data", start: func(ctx context.Context) (*stack.Server, error) {
		return stack.StartMySQL(ctx, "--binlog-expire-logs-seconds=0", "--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=512M")
	}}
	keptMongo = keepable{folder: ".", revive: adoptReplicaSet, start: func(ctx context.Context) (*stack.Server, error) {
		return stack.StartMongo(ctx)
	}}
)

// source is a Wildfire database, with the places in its log that runs start from.
type source struct {
	*stack.Server `json:"-"`
	// Start is before the first row. LastTenth is set only in bulk-loaded history.
	Start, LastTenth logPlace
	// Binlog is Start as MySQL names it.
	Binlog  peer.Position
	Written time.Time
	// Oldest is when the first message was sent.
	Oldest time.Time
}

// logPlace is a place in a source's log, and what was written after it.
type logPlace struct {
	Position string
	Rows     int64
	Tally    tally
}

// backlog is traffic written as Wildfire writes it, each row its own transaction.
func (l *lab) backlog(ctx context.Context, kind keepable, name string, shape sim.Shape, rows int) (source, error) {
	rows = l.scaled(rows, 10_000)
	return l.keptSource(ctx, kind, fmt.Sprintf("%s-%d", name, rows), func(s *source, site *sim.Sim, _ ingest.Source) error {
		var messages atomic.Int64
		s.Oldest = time.Now()
		workload := l.workload(rows)
		workload.Shape, workload.Connections, workload.OnCommit = shape, 8, func(sim.Commit) { messages.Add(1) }
		err := site.Run(ctx, workload)
		s.Start.Tally.Messages = messages.Load()
		return errors.Join(err, ctx.Err())
	})
}

func (l *lab) referenceBacklog(ctx context.Context) (source, error) {
	return l.backlog(ctx, keptMySQL, "backlog", sim.Reference, 1_000_000)
}

// history is bulk-loaded into MySQL, and ends at the present.
func (l *lab) history(ctx context.Context, rows int, span time.Duration) (source, error) {
	rows = l.scaled(rows, 10_000)
	return l.keptSource(ctx, keptMySQL, fmt.Sprintf("history-%d-over-%d-days", rows, span/day), func(s *source, site *sim.Sim, log ingest.Source) (err error) {
		now, first, last := time.Now(), l.workload(rows-rows/10), l.workload(rows/10)
		s.Oldest, last.Seed = now.Add(-span), l.Seed+1
		if err := site.Load(ctx, first, s.Oldest, now.Add(-span/10)); err != nil {
			return err
		}
		before := site.Written()
		if s.LastTenth.Position, err = log.Head(ctx); err != nil {
			return err
		}
		err = site.Load(ctx, last, now.Add(-span/10), now)
		after := site.Written()
		s.Start.Tally.Messages, s.LastTenth.Rows = after.Bodies, after.Total()-before.Total()
		s.LastTenth.Tally = tally{after.Bodies - before.Bodies, after.UserRows - before.UserRows}
		return err
	})
}

func (l *lab) copyHistory(ctx context.Context) (source, error) {
	return l.history(ctx, 1_000_000, 730*day)
}

func (l *lab) workload(rows int) sim.Workload {
	return sim.Workload{Seed: l.Seed, Texts: l.texts, Rows: int64(rows)}
}

func (l *lab) keptSource(ctx context.Context, kind keepable, name string, write func(*source, *sim.Sim, ingest.Source) error) (source, error) {
	server, described, err := kept(ctx, l, kind, name, nil, func(server *stack.Server) (s source, err error) {
		url := server.URL()
		if store.IsMongo(url) {
			// Waiting for the journal would only slow the preparation: the oplog is the same.
			url += "&w=1"
		}
		site, err := l.openSite(ctx, url)
		if err != nil {
			return s, err
		}
		var log ingest.Source
		if store.IsMongo(url) {
			log, err = mongosource.Open(ctx, server.URL())
		} else if log, err = mysqlsource.Open(ctx, url); err == nil {
			s.Binlog, err = peer.BinlogHead(ctx, server)
		}
		if err != nil {
			return s, err
		}
		l.closeLater(log.Close)
		s.Written = time.Now()
		if s.Start.Position, err = log.Head(ctx); err != nil {
			return s, err
		}
		err = write(&s, site, log)
		s.Start.Rows, s.Start.Tally.Deliveries = site.Written().Total(), site.Written().UserRows
		return s, err
	})
	described.Server = server
	return described, err
}

func (l *lab) openSite(ctx context.Context, url string) (*sim.Sim, error) {
	site, err := sim.Open(ctx, url, sim.Options{NoRecord: true, Mongo: store.MongoOptions{MidIndexes: true}})
	if err == nil {
		l.closeLater(site.Close)
	}
	return site, err
}

func connectMongo(server *stack.Server) (*mongo.Client, error) {
	return mongo.Connect(options.Client().SetHosts([]string{server.Addr()}).SetDirect(true))
}

// adoptReplicaSet moves the kept set's one member to this server's port.
func adoptReplicaSet(ctx context.Context, server *stack.Server) error {
	client, err := connectMongo(server)
	if err != nil {
		return err
	}
	defer client.Disconnect(ctx) //nolint:errcheck // The work is done by then.
	var config bson.M
	if err := client.Database("local").Collection("system.replset").FindOne(ctx, bson.M{}).Decode(&config); err != nil {
		return err
	}
	config["members"] = bson.A{bson.M{"_id": 0, "host": server.Addr()}}
	reconfigure := bson.D{{Key: "replSetReconfig", Value: config}, {Key: "force", Value: true}}
	// The server refuses until it has loaded the old configuration.
	err = until(ctx, "MongoDB to take its new address", 100*time.Millisecond, time.Minute, func() (bool, error) {
		return client.Database("admin").RunCommand(ctx, reconfigure).Err() == nil, nil
	})
	if err != nil {
		return err
	}
	_, err = (&stack.MongoSet{Members: []*stack.Server{server}}).Primary(ctx)
	return err
}

// readerCount returns a gauge that rises whenever anyone starts to read the source's log.
func (l *lab) readerCount(ctx context.Context, s source) (func() (int64, error), error) {
	if store.IsMongo(s.URL()) {
		client, err := connectMongo(s.Server)
		if err != nil {
			return nil, err
		}
		l.closeLater(func() error { return client.Disconnect(ctx) })
		return func() (int64, error) {
			status, err := client.Database("admin").RunCommand(ctx, bson.M{"serverStatus": 1}).Raw()
			if err != nil {
				return 0, err
			}
			return status.Lookup("metrics", "aggStageCounters", "$changeStream").AsInt64(), nil
		}, nil
	}
	db, err := stack.OpenMySQL(s.URL())
	if err != nil {
		return nil, err
	}
	l.closeLater(db.Close)
	return func() (newest int64, err error) {
		const dumps = "SELECT COALESCE(MAX(id), 0) FROM performance_schema.processlist WHERE command LIKE 'Binlog Dump%'"
		err = db.QueryRowContext(ctx, dumps).Scan(&newest)
		return newest, err
	}, nil
}
