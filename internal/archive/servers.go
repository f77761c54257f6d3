package archive

import (
	"context"
	"fmt"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// EachServer runs work on every replica of every shard in turn. A lone server has no name.
func (a *Archive) EachServer(ctx context.Context, work func(name string, conn driver.Conn) error) error {
	if a.cluster == "" {
		return work("", a.conn)
	}
	shards, err := a.shards(ctx)
	if err != nil {
		return err
	}
	for _, s := range shards {
		for _, addresses := range s.replicas {
			err := a.onServer(addresses, a.options.Auth.Database, func(conn driver.Conn) error { return work(addresses[0], conn) })
			if err != nil {
				return fmt.Errorf("%s: %w", addresses[0], err)
			}
		}
	}
	return nil
}
