package disk

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/parts"
)

// expendable tables hold nothing that is not written again: caches start afresh, and the sink repeats its work.
var expendable = []string{"changes", "archive_progress", archive.StagingTable}

// Part is a part in a table's detached folder, which no query reads.
type Part struct {
	// Server is empty unless the archive is on a cluster.
	Server string `json:"server,omitempty"`
	Table  string `json:"table"`
	Folder string `json:"folder"`
	Path   string `json:"path"`
	// Written is when the part was made, in seconds.
	Written int64 `json:"written"`
}

func (p Part) is(other Part) bool {
	return p.Server == other.Server && p.Table == other.Table && p.Folder == other.Folder
}

// findDetached sorts the detached parts into those whose rows are needed, and those whose rows are not.
func findDetached(ctx context.Context, a *archive.Archive, recorded func(Part) bool) (needed, spare []Part, err error) {
	err = a.EachServer(ctx, func(server string, conn *clickhouse.Client) error {
		var found []Part
		err := conn.Select(ctx, &found, `SELECT ? AS Server, table AS Table, name AS Folder, path AS Path, toInt64(modification_time) AS Written
			FROM system.detached_parts WHERE database = currentDatabase() AND NOT match(name, '^(attaching|deleting|tmp-fetch)_')
			ORDER BY table, name`, server)
		if err != nil {
			return err
		}
		for _, p := range found {
			p.Table = strings.TrimSuffix(p.Table, a.Local(""))
			unneeded := slices.Contains(expendable, p.Table)
			if !unneeded {
				if unneeded, err = covered(ctx, conn, a.Local(p.Table), p, recorded(p)); err != nil {
					return err
				}
			}
			if unneeded {
				spare = append(spare, p)
			} else {
				needed = append(needed, p)
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, fmt.Errorf("list detached parts: %w", err)
	}
	return needed, spare, nil
}

// covered reports whether the table provably has all the part's rows. Once a part is recorded as damage, only a replica can come to.
func covered(ctx context.Context, conn driver.Conn, table string, p Part, recorded bool) (bool, error) {
	name, ok := parts.Parse(p.Folder)
	if !ok {
		return false, nil
	}
	var replicated, whole bool
	err := conn.QueryRow(ctx, `SELECT toBool(count() > 0), toBool(max(lost_part_count) = 0 AND NOT max(is_readonly) AND max(zookeeper_exception) = '')
		FROM system.replicas WHERE database = currentDatabase() AND table = ?`, table).Scan(&replicated, &whole)
	if err != nil {
		return false, err
	}
	if replicated {
		// A replica fetches a broken part again, and merges across no gap unless it counts the part as lost.
		fetched, err := partsUpTo(ctx, conn, table, time.Now().Add(day).Unix())
		return whole && slices.ContainsFunc(fetched, func(other parts.Name) bool { return other.Contains(name) }), err
	}
	// DETACH gives no reason before the name. It takes the rows out of the table, though the parts that had them may be listed a while longer.
	if recorded || strings.HasPrefix(p.Folder, name.Partition+"_") {
		return false, nil
	}
	// A server does not say when it set the part aside, but that was after it wrote it.
	older, err := partsUpTo(ctx, conn, table, p.Written)
	return name.CoveredBy(older), err
}

func partsUpTo(ctx context.Context, conn driver.Conn, table string, written int64) (names []parts.Name, err error) {
	var folders []string
	err = conn.QueryRow(ctx, `SELECT groupArray(name) FROM system.parts
		WHERE database = currentDatabase() AND table = ? AND rows > 0 AND toInt64(modification_time) <= ?`, table, written).Scan(&folders)
	for _, folder := range folders {
		if name, ok := parts.Parse(folder); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func dropDetached(ctx context.Context, a *archive.Archive, all []Part) error {
	if len(all) == 0 {
		return nil
	}
	return a.EachServer(ctx, func(server string, conn *clickhouse.Client) error {
		for _, p := range all {
			if p.Server != server {
				continue
			}
			err := conn.Exec(ctx, "ALTER TABLE `"+a.Local(p.Table)+"` DROP DETACHED PART ? SETTINGS allow_drop_detached = 1", p.Folder)
			if err != nil {
				return fmt.Errorf("delete %s: %w", p.Path, err)
			}
		}
		return nil
	})
}
