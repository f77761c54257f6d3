package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"wfarchive/internal/parts"
)

const (
	// restoreFlag lets one start set aside more broken parts than a table allows.
	restoreFlag = "flags/force_restore_data"
	// tooManyBroken is the code, in the engine's log, of a start that needs the flag.
	tooManyBroken = "TOO_MANY_UNEXPECTED_DATA_PARTS"
)

// launch starts the child, whatever parts are broken. It deletes those whose rows are all
// in other parts. The rest stay in their tables' detached folders, and count as damage.
func (e *Engine) launch(ctx context.Context) (*process, error) {
	began := time.Now()
	earlier := e.detachedParts()
	if err := e.detachBrokenPart(); err != nil {
		return nil, err
	}
	p, err := e.spawnReady(ctx)
	if err != nil && e.refusedBrokenParts() {
		p, err = e.spawnPastBrokenParts(ctx, err)
	}
	if err != nil {
		return nil, err
	}
	if err := e.dropCoveredParts(ctx, earlier, began); err != nil && ctx.Err() == nil {
		e.opts.Log.Warn().Err(err).Msg("broken parts could not be compared with the sound ones")
	}
	e.current.Store(p)
	return p, nil
}

// detachedParts lists the folders of the local parts that are set aside.
func (e *Engine) detachedParts() []string {
	db := filepath.Join(e.dir, dbFolder)
	paths, _ := fs.Glob(os.DirFS(db), "store/*/*/detached/*") // the pattern is well formed
	for i, path := range paths {
		paths[i] = filepath.Join(db, path)
	}
	return paths
}

// detachBrokenPart does what a start would, had it looked at more than the sizes of the part's files.
func (e *Engine) detachBrokenPart() error {
	if e.brokenPart == "" {
		return nil
	}
	path := filepath.Clean(e.brokenPart)
	e.brokenPart = ""
	return os.Rename(path, filepath.Join(filepath.Dir(path), "detached", "broken_"+filepath.Base(path)))
}

func (e *Engine) refusedBrokenParts() bool {
	log, err := os.ReadFile(filepath.Join(e.dir, logFile))
	return err == nil && bytes.Contains(log, []byte(tooManyBroken))
}

func (e *Engine) spawnPastBrokenParts(ctx context.Context, refusal error) (*process, error) {
	// With a wrong key every cold part looks broken.
	if e.opts.Cold != nil && e.bucketIsSound(ctx) != nil {
		return nil, refusal
	}
	flag := filepath.Join(e.dir, dbFolder, restoreFlag)
	if err := errors.Join(os.MkdirAll(filepath.Dir(flag), 0o700), os.WriteFile(flag, nil, 0o600)); err != nil {
		return nil, errors.Join(refusal, err)
	}
	defer os.Remove(flag)
	return e.spawnReady(ctx)
}

// dropCoveredParts looks at the parts that this start set aside. Only now is it known
// which sound parts are older than that, and so can vouch for their rows.
func (e *Engine) dropCoveredParts(ctx context.Context, earlier []string, began time.Time) error {
	conn, err := e.access.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := awaitReplacedParts(ctx, conn); err != nil {
		return err
	}
	broken := slices.DeleteFunc(e.detachedParts(), func(path string) bool { return slices.Contains(earlier, path) })
	if len(broken) == 0 {
		return nil
	}
	sound, err := partsOlderThan(ctx, conn, began)
	if err != nil {
		return err
	}
	for _, path := range broken {
		name, ok := parts.Parse(filepath.Base(path))
		if !ok || !name.CoveredBy(sound[tableID(filepath.Dir(path))]) {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		e.opts.Log.Warn().Str("part", path).Msg("deleted a broken part whose rows are all in other parts; check the disk")
	}
	return nil
}

// awaitReplacedParts waits for the parts that the engine loads, and may find broken, after it has begun to answer.
func awaitReplacedParts(ctx context.Context, conn clickhouse.Conn) error {
	var tables []string
	err := conn.QueryRow(ctx, `SELECT groupArray(format('`+"`{}`.`{}`"+`', database, name)) FROM system.tables
		WHERE database != 'system' AND engine LIKE '%MergeTree'`).Scan(&tables)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if err := conn.Exec(ctx, "SYSTEM WAIT LOADING PARTS "+table); unlessGone(err) != nil {
			return fmt.Errorf("load the parts of %s: %w", table, err)
		}
	}
	return nil
}

// partsOlderThan returns parts by their table's id.
func partsOlderThan(ctx context.Context, conn clickhouse.Conn, limit time.Time) (map[string][]parts.Name, error) {
	tables, err := listParts(ctx, conn)
	older := map[string][]parts.Name{}
	for _, all := range tables {
		for _, p := range all {
			if folder, err := os.Stat(p.Path); err == nil && folder.ModTime().Before(limit) {
				older[tableID(p.Path)] = append(older[tableID(p.Path)], p.name)
			}
		}
	}
	return older, err
}

// tableID returns the name of the table's folder, given one within it.
func tableID(folder string) string { return filepath.Base(filepath.Dir(filepath.Clean(folder))) }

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
