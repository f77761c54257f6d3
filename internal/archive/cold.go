package archive

import (
	"context"
	"fmt"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// moveDay is the same for all rows of a partition. A merge with one cold part
// lands on the cold volume, so a part that moved early would take young bodies
// with it. Bodies with no conversation are of any age, and stay. ClickHouse keeps
// the day in 32 bits of seconds, which a wild mid or a great age would overflow.
const moveDay = `toDate(least(toDate32('2100-01-01'), if(conv = 0, toDate32('2100-01-01'),
	makeDate32(toYear(fromUnixTimestamp64Milli(bitShiftRight(mid, 21) + 1514736000000, 'UTC')) + 1, 1, 1) + %s)))`

// MoveWhenOld has ClickHouse move a year's bodies to the last volume of a storage
// policy some days after the year's end. Only a change of rule touches the table.
func (a *Archive) MoveWhenOld(ctx context.Context, policy string, days uint) error {
	_, servers, err := a.look(ctx)
	if err != nil {
		return err
	}
	// Each replica takes the policy before the rule that names its volume reaches it.
	for _, step := range []func(context.Context, *clickhouse.Client, coldRule) error{a.adoptPolicy, a.setColdAge} {
		for _, s := range servers {
			err := a.On(s.addresses, func(conn *clickhouse.Client) error {
				rule, err := a.readColdRule(ctx, conn, policy, days)
				if err != nil {
					return err
				}
				return step(ctx, conn, rule)
			})
			if err != nil {
				return fmt.Errorf("set up cold storage at %s: %w", s.addresses[0], err)
			}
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

func (a *Archive) readColdRule(ctx context.Context, conn *clickhouse.Client, policy string, days uint) (rule coldRule, err error) {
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
		a.Local("bodies")).Scan(&rule.definition)
}

func (a *Archive) adoptPolicy(ctx context.Context, conn *clickhouse.Client, rule coldRule) error {
	if strings.Contains(rule.definition, "storage_policy = '"+rule.policy+"'") {
		return nil
	}
	return setStoragePolicy(ctx, conn, a.Local("bodies"), rule.policy)
}

func setStoragePolicy(ctx context.Context, conn *clickhouse.Client, table, policy string) error {
	// A new age must cost no rewrite of the files. Parts that S3 refuses, as with
	// a wrong key, must stop the table from loading rather than be set aside.
	return conn.Exec(ctx, "ALTER TABLE "+table+` MODIFY SETTING storage_policy = ?,
		materialize_ttl_recalculate_only = 1, max_suspicious_broken_parts = 0`, policy)
}

func (a *Archive) setColdAge(ctx context.Context, conn *clickhouse.Client, rule coldRule) error {
	age := fmt.Sprintf("toIntervalDay(%d)", rule.days)
	if strings.Contains(rule.definition, age) {
		return nil
	}
	return conn.Exec(ctx, "ALTER TABLE "+a.Local("bodies")+" MODIFY TTL "+fmt.Sprintf(moveDay, age)+
		" TO VOLUME ? SETTINGS materialize_ttl_after_modify = 1, mutations_sync = 0, alter_sync = 0", rule.volume)
}
