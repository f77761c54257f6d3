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
