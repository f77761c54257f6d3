package disk

import (
	"context"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
)

// mergeLimit at one byte lets no merge start. SYSTEM STOP MERGES would also stop the rewrites that free space.
const mergeLimit = "max_bytes_to_merge_at_max_space_in_pool"

// minFree is the space under which tables are left alone. ClickHouse would write their definitions
// without asking for room, and a failed write ends the embedded engine. It starts next to no merge then.
const minFree = 4 << 20

// pauseMerges keeps the large tables' merges out of a full disk's reserve, and lets them go on elsewhere.
func pauseMerges(ctx context.Context, a *archive.Archive, all []archive.Space) error {
	return a.EachServer(ctx, func(server string, conn *clickhouse.Client) error {
		i := slices.IndexFunc(all, func(s archive.Space) bool { return s.Server == server })
		if i < 0 || all[i].Free < minFree {
			return nil
		}
		full := all[i].Full()
		change := " RESET SETTING " + mergeLimit
		if full {
			change = " MODIFY SETTING " + mergeLimit + " = 1"
		}
		var tables []string
		err := conn.QueryRow(ctx, `SELECT groupArray(name) FROM system.tables
			WHERE database = currentDatabase() AND name IN (?, ?) AND match(engine_full, ?) != ?`,
			a.Local("bodies"), a.Local("timelines"), mergeLimit+` = 1\b`, full).Scan(&tables)
		if err != nil {
			return err
		}
		for _, table := range tables {
			if err := conn.Exec(ctx, "ALTER TABLE "+table+change); err != nil {
				return err
			}
		}
		return nil
	})
}
