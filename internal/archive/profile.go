package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/fault"
)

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
func explainMutation(ctx context.Context, conn driver.Conn, table string, failure error) error {
	const refused = "database = currentDatabase() AND table = $1 AND NOT is_done AND position(command, $2) > 0 AND latest_fail_error_code_name = 'FUNCTION_THROW_IF_VALUE_IS_NON_ZERO'"
	var count uint64
	if err := conn.QueryRow(ctx, "SELECT count() FROM system.mutations WHERE "+refused, table, profileMark).Scan(&count); err != nil || count == 0 {
		return failure
	}
	halt := fault.Haltf("take these out of the server's default or background profile, and restart it: "+
		"additional_table_filters, "+strings.Join(slices.Sorted(maps.Keys(rowSettings)), ", "),
		"ClickHouse would delete from %s under a profile that can cut a query short or change its meaning, so nothing was deleted", table)
	return errors.Join(halt, conn.Exec(ctx, "KILL MUTATION WHERE "+refused+" SYNC", table, profileMark))
}
