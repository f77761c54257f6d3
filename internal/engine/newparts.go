package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"wfarchive/internal/parts"
)

const (
	// checkInterval is well within old_parts_lifetime, so a new part is checked while its sources are there.
	checkInterval = 20 * time.Second
	// checkTimeout replaces the driver's five minutes, in which a large part cannot be read.
	checkTimeout = 24 * time.Hour
)

// part is one of a table's parts, in use or replaced.
type part struct {
	Database string `ch:"database"`
	Table    string `ch:"table"`
	Folder   string `ch:"name"`
	Path     string `ch:"path"`
	Active   bool   `ch:"active"`
	Remote   bool   `ch:"remote"`

	name parts.Name
}

type table struct{ database, name string }

func listParts(ctx context.Context, conn clickhouse.Conn) (map[table][]part, error) {
	var all []part
	err := conn.Select(ctx, &all, `SELECT database, table, name, path, toBool(active) AS active, toBool(disk_name != 'default') AS remote
		FROM system.parts WHERE database != 'system'`)
	tables := map[table][]part{}
	for _, p := range all {
		var ok bool
		if p.name, ok = parts.Parse(p.Folder); ok {
			owner := table{p.Database, p.Table}
			tables[owner] = append(tables[owner], p)
		}
	}
	return tables, err
}

// checkNewParts reads back each part whose sources are still on the disk, once.
// It returns the path of the first that is broken, whose sources then stay until a restart.
func (e *Engine) checkNewParts(ctx context.Context) (broken string, err error) {
	conn, err := e.access.connect()
	if err != nil {
		return "", err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	tables, err := listParts(ctx, conn)
	if err != nil {
		return "", err
	}
	checked := map[string]bool{}
	for _, all := range tables {
		for _, p := range all {
			if !p.Active || p.Remote || !slices.ContainsFunc(all, p.replaced) {
				continue
			}
			if !e.checked[p.Path] {
				sound, checkErr := checkPart(ctx, conn, p)
				if checkErr != nil {
					err = errors.Join(err, fmt.Errorf("check part %s of %s: %w", p.Folder, p.Table, checkErr))
					continue
				}
				if !sound {
					return p.Path, nil
				}
			}
			checked[p.Path] = true
		}
	}
	e.checked = checked
	return "", err
}

func (p part) replaced(other part) bool { return !other.Active && p.name.Contains(other.name) }

// checkPart holds the table's replaced parts for as long as the check takes.
func checkPart(ctx context.Context, conn clickhouse.Conn, p part) (sound bool, err error) {
	const ownTable = "{database:Identifier}.{table:Identifier}"
	ctx = clickhouse.Context(ctx, clickhouse.WithParameters(clickhouse.Parameters{"database": p.Database, "table": p.Table}))
	if err := conn.Exec(ctx, "SYSTEM STOP CLEANUP "+ownTable); err != nil {
		return true, unlessGone(err)
	}
	var passed uint8
	err = conn.QueryRow(ctx, "CHECK TABLE "+ownTable+" PART '"+p.Folder+"' SETTINGS check_query_single_value_result = 1").Scan(&passed)
	if err == nil && passed == 0 {
		return false, nil
	}
	return true, errors.Join(unlessGone(err), unlessGone(conn.Exec(ctx, "SYSTEM START CLEANUP "+ownTable)))
}

// unlessGone drops the error of a part that was merged, or a table that was dropped, since it was listed.
func unlessGone(err error) error {
	const unknownTable, unknownDatabase, noSuchPart = 60, 81, 232
	if refusal, ok := errors.AsType[*clickhouse.Exception](err); ok && slices.Contains([]int32{unknownTable, unknownDatabase, noSuchPart}, refusal.Code) {
		return nil
	}
	return err
}
