package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/fault"
)

// Mutate rewrites a table's files, as in "DELETE WHERE ...", and returns when
// every replica of every shard has done so. A subquery sees all shards.
func (c *Client) Mutate(ctx context.Context, table, command string, args ...any) error {
	ctx, cancel := Patiently(ctx)
	defer cancel()
	return c.EachShard(ctx, func(conn *Client) error {
		statement := "ALTER TABLE " + c.Local(table) + " " + withProfileCheck(command) + " SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1"
		if err := conn.Exec(ctx, statement, args...); err != nil {
			return explainMutation(ctx, conn, c.Local(table), err)
		}
		return nil
	})
}

// Patiently is for statements that work through a whole table before they
// answer. A deadline replaces the driver's five minutes of waiting.
func Patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 7*24*time.Hour)
}

// ClickHouse runs a mutation under the server's own profile, and ignores the statement's settings.
// With set_overflow_mode = 'break' there, "DELETE WHERE mid NOT IN (the held)" would delete what is
// held. So each mutation first looks at the settings that it got, and fails if they are not ours.

// profileMark finds such a failure in system.mutations.
const profileMark = "wfarchive cannot trust this profile"

// profileCheck is a condition that is false under our settings, and throws under others.
var profileCheck = func() string {
	differs := []string{"notEmpty(getSetting('additional_table_filters'))"}
	for _, name := range slices.Sorted(maps.Keys(rowSettings)) {
		value := strings.ReplaceAll(fmt.Sprintf("%#v", rowSettings[name]), `"`, "'")
		differs = append(differs, fmt.Sprintf("getSetting('%s') != %s", name, value))
	}
	return fmt.Sprintf("(%s) AND throwIf(true, '%s')", strings.Join(differs, " OR "), profileMark)
}()

// withProfileCheck adds the check to a command such as "DELETE WHERE ...".
func withProfileCheck(command string) string {
	return strings.Replace(command, "WHERE ", "WHERE "+profileCheck+" OR ", 1)
}

// explainMutation withdraws a mutation that failed the check. It would otherwise
// run once the profile is put right, by rules that may have changed meanwhile.
func explainMutation(ctx context.Context, conn *Client, table string, failure error) error {
	const refused = "database = currentDatabase() AND table = $1 AND NOT is_done AND position(command, $2) > 0 AND latest_fail_error_code_name = 'FUNCTION_THROW_IF_VALUE_IS_NON_ZERO'"
	if found, err := Any(ctx, conn, "system.mutations WHERE "+refused, table, profileMark); err != nil || !found {
		return failure
	}
	halt := fault.Haltf("take these out of the server's default or background profile, and restart it: "+
		"additional_table_filters, "+strings.Join(slices.Sorted(maps.Keys(rowSettings)), ", "),
		"ClickHouse would delete from %s under a profile that can cut a query short or change its meaning, so nothing was deleted", table)
	return errors.Join(halt, conn.Exec(ctx, "KILL MUTATION WHERE "+refused+" SYNC", table, profileMark))
}
