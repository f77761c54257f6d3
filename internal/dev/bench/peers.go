package bench

import (
	"context"
	"fmt"

	"wfarchive/internal/dev/bench/original"
	"wfarchive/internal/dev/bench/peer"
	"wfarchive/internal/dev/bench/result"
)

// Slow peers are timed on this many rows at the start of the backlog.
const (
	debeziumPrefix   = 500_000
	replicatorPrefix = 150_000
	pollingPrefix    = 100_000
)

func (l *lab) prefix(from source, rows int) int64 {
	return min(int64(l.scaled(rows, 8000)), from.Start.Rows)
}

// debezium starts one worker at the rival's first turn, so that it does not
// disturb our own runs, and warms it up with an untimed run.
func (l *lab) debezium(ctx context.Context, rate func(*peer.Debezium) (float64, error)) func() (float64, error) {
	var worker *peer.Debezium
	l.closeLater(func() error {
		if worker == nil {
			return nil
		}
		return worker.Close()
	})
	return func() (_ float64, err error) {
		if worker == nil {
			if worker, err = peer.StartDebezium(ctx, l.kafka.Addr(), l.kafkaAdmin); err != nil {
				return 0, err
			}
			if _, err := rate(worker); err != nil {
				return 0, err
			}
		}
		return rate(worker)
	}
}

func (l *lab) measureDebezium(ctx context.Context) ([]result.Figure, error) {
	from, err := l.referenceBacklog(ctx)
	if err != nil {
		return nil, err
	}
	return l.race(ctx, referenceBacklog, from, rival{"Debezium, to Kafka only", 5, l.debezium(ctx, func(worker *peer.Debezium) (float64, error) {
		return worker.Stream(ctx, from.Server, from.Binlog, l.prefix(from, debeziumPrefix))
	})})
}

func (l *lab) measureSnapshot(ctx context.Context) ([]result.Figure, error) {
	from, err := l.copyHistory(ctx)
	if err != nil {
		return nil, err
	}
	return l.race(ctx, firstCopy, from, rival{"Debezium's snapshot, to Kafka only", 5, l.debezium(ctx, func(worker *peer.Debezium) (float64, error) {
		return worker.Snapshot(ctx, from.Server, from.Start.Rows)
	})})
}

func (l *lab) measureReplicator(ctx context.Context) ([]result.Figure, error) {
	from, err := l.referenceBacklog(ctx)
	if err != nil {
		return nil, err
	}
	return l.race(ctx, referenceBacklog, from, rival{"mysql-ch-replicator", 4, func() (float64, error) {
		return peer.Replicate(ctx, from.Server, from.Binlog, l.prefix(from, replicatorPrefix))
	}})
}

func (l *lab) measurePolling(ctx context.Context) ([]result.Figure, error) {
	from, err := l.referenceBacklog(ctx)
	if err != nil {
		return nil, err
	}
	return l.race(ctx, referenceBacklog, from, rival{"the original's loop with no sleeps (reconstruction)", 4, func() (float64, error) {
		name := uniqueName()
		tables, err := original.Create(ctx, databaseURL(l.clickhouse, name), original.Shipped)
		if err != nil {
			return 0, err
		}
		l.closeLater(tables.Close)
		l.closeLater(func() error { return tables.Exec(ctx, fmt.Sprintf("DROP DATABASE %s SYNC", name)) })
		rate, err := tables.Poll(ctx, from.URL(), l.prefix(from, pollingPrefix))
		// The loop counts timeline rows, and is owed the bodies that came with them.
		return rate * float64(from.Start.Rows) / float64(from.Start.Tally.Deliveries), err
	}})
}
