package backup

import (
	"context"
	"fmt"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// moveDay is the same for all rows of a partition. A merge with one cold part
// lands on the cold volume, so a part that moved early would take young bodies
// with it. Unfiled bodies are of any age, and stay. ClickHouse keeps
// the day in 32 bits of seconds, which a wild mid or a great age would overflow.
const moveDay = `toDate(least(toDate32('2100-01-01'), if(conv = 0, toDate32('2100-01-01'),
	makeDate32(toYear(fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC')) + 1, 1, 1) + %s)))`

// MoveWhenOld has ClickHouse move a year's bodies to the last volume of a storage
// policy some days after the year's end. Only a change of rule touches the table.
func MoveWhenOld(ctx context.Context, a *archive.Archive, policy string, days uint) error {
	servers, err := migrate.InspectServers(ctx, a)
	if err != nil {
		return err
	}
	// Each replica takes the policy before the rule that names its volume reaches it.
	for _, step := range []func(context.Context, *clickhouse.Client, coldRule) error{adoptPolicy, setColdAge} {
		err := servers.OnEach("set up cold storage", func(conn *clickhouse.Client) error {
			rule, err := readColdRule(ctx, conn, policy, days)
			if err != nil {
				return err
			}
			return step(ctx, conn, rule)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// coldRule is what one server should do, and the table's present definition.
type coldRule struct {
	policy, volume string
	days           uint
	definition     string
}

func readColdRule(ctx context.Context, conn *clickhouse.Client, policy string, days uint) (rule coldRule, err error) {
	var volumes []string
	err = conn.QueryRow(ctx, `SELECT groupArray(volume_name) FROM (
		SELECT volume_name FROM system.storage_policies WHERE policy_name = ? ORDER BY volume_priority)`, policy).Scan(&volumes)
	if err != nil {
		return rule, err
	}
	if len(volumes) < 2 {
		return rule, fault.ClickHouseSetup.Haltf("add it to the server's configuration, as docs/cold-storage.md shows",
			"there is no storage policy %s with a hot and a cold volume", policy)
	}
	rule = coldRule{policy: policy, volume: volumes[len(volumes)-1], days: days}
	return rule, conn.QueryRow(ctx, "SELECT engine_full FROM system.tables WHERE database = currentDatabase() AND name = ?",
		conn.Local("bodies")).Scan(&rule.definition)
}

func adoptPolicy(ctx context.Context, conn *clickhouse.Client, rule coldRule) error {
	if strings.Contains(rule.definition, "storage_policy = '"+rule.policy+"'") {
		return nil
	}
	return migrate.SetStoragePolicy(ctx, conn, conn.Local("bodies"), rule.policy)
}

func setColdAge(ctx context.Context, conn *clickhouse.Client, rule coldRule) error {
	age := fmt.Sprintf("toIntervalDay(%d)", rule.days)
	if strings.Contains(rule.definition, age) {
		return nil
	}
	return conn.Exec(ctx, "ALTER TABLE "+conn.Local("bodies")+" MODIFY TTL "+fmt.Sprintf(moveDay, age)+
		" TO VOLUME ? SETTINGS materialize_ttl_after_modify = 1, mutations_sync = 0, alter_sync = 0", rule.volume)
}
