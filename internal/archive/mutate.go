package archive

import (
	"context"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// Mutate rewrites a table's files, as in "DELETE WHERE ...", and returns when
// every replica of every shard has done so. A subquery sees all shards.
func (a *Archive) Mutate(ctx context.Context, table, command string, args ...any) error {
	ctx, cancel := patiently(ctx)
	defer cancel()
	return a.EachShard(ctx, func(conn driver.Conn) error {
		statement := "ALTER TABLE " + a.Local(table) + " " + withProfileCheck(command) + " SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1"
		if err := conn.Exec(ctx, statement, args...); err != nil {
			return explainMutation(ctx, conn, a.Local(table), err)
		}
		return nil
	})
}

// patiently is for statements that work through a whole table before they
// answer. A deadline replaces the driver's five minutes of waiting.
func patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 7*24*time.Hour)
}
