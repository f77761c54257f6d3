package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"time"

	ch "github.com/ClickHouse/clickhouse-go/v2"
)

const (
	sameQueryRuns = 216
	lockRetry     = 250 * time.Millisecond
)

// Exclusively runs work while no other process does so under this name in this database. It calls
// waiting for as long as one does. Work's context ends if the lock is lost.
//
// The lock is an endless query with a fixed id, of which a server runs only one.
// It ends with its connection, so a process that is killed leaves nothing to expire.
func (c *Client) Exclusively(ctx context.Context, name string, waiting func(), work func(context.Context) error) error {
	shards, err := c.Shards(ctx)
	if err != nil {
		return err
	}
	return c.PatientlyOn(shards[0].Addresses(), func(conn *Client) error {
		for {
			held, err := conn.holding(ctx, name, work)
			if refusal, ok := errors.AsType[*Exception](err); held || !ok || refusal.Code != sameQueryRuns {
				return err
			}
			waiting()
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(lockRetry):
			}
		}
	})
}

func (c *Client) holding(ctx context.Context, name string, work func(context.Context) error) (held bool, err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// A deadline of the caller's is no part of the query, which would take it for a limit of its own.
	holding, release := context.WithCancel(context.Background())
	holding = ch.Context(holding, ch.WithQueryID("wfarchive/"+c.Database()+"/"+name),
		ch.WithSettings(Settings{"max_block_size": 1, "max_threads": 1, "replace_running_query": 0, "max_execution_time": 0}))
	taken, ended := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(ended)
		err := c.Each(holding, func(Rows) error {
			select {
			case taken <- struct{}{}:
			default:
			}
			return nil
		}, "SELECT sleepEachRow(0.05) FROM system.numbers")
		end(fmt.Errorf("hold the lock on %s: %w", name, err))
	}()
	defer func() {
		release()
		<-ended
	}()
	select {
	case <-taken:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	if err = work(ctx); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return true, err
}
