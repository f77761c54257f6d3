package bench

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/toolcache"
)

const keptFolder = "bench-data"

func keptRoot() (string, error) {
	dir, _, err := toolcache.Find(keptFolder)
	return dir, err
}

// keepable is a kind of server whose data can be set aside and put back.
type keepable struct {
	// start gives an empty server to fill.
	start func(context.Context) (*stack.Server, error)
	// folder holds the data, inside the server's directory.
	folder string
	// revive, if set, follows a restart on data that another server wrote.
	revive func(context.Context, *stack.Server) error
}

// kept starts a server on a copy of data that fill wrote, in this run or an
// earlier one, and returns fill's description of it. The data is made again
// when its name, the seed, the text or the recipe changes.
func kept[T any](ctx context.Context, l *lab, kind keepable, name string, recipe any, fill func(*stack.Server) (T, error)) (_ *stack.Server, described T, _ error) {
	server, err := kind.start(ctx)
	if err != nil {
		return nil, described, err
	}
	l.closeLater(server.Close)
	live := filepath.Join(server.Dir(), kind.folder)
	key := fmt.Sprintf("%s-%.4x", name, sha256.Sum256(fmt.Append(nil, l.Seed, l.texts, recipe)))
	dir, err := toolcache.Ensure(ctx, filepath.Join(keptFolder, key), io.Discard, func(dir string) error {
		l.say("preparing %s, which later runs reuse", name)
		release := l.scope()
		filled, err := fill(server)
		release()
		if err != nil {
			return err
		}
		manifest, err := json.Marshal(filled)
		if err := errors.Join(err, server.Stop()); err != nil {
			return err
		}
		return errors.Join(os.CopyFS(filepath.Join(dir, "data"), os.DirFS(live)), os.WriteFile(filepath.Join(dir, "manifest.json"), manifest, 0o644))
	})
	if err != nil {
		return nil, described, err
	}
	manifest, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	if err != nil {
		return nil, described, err
	}
	server.Kill()
	if err := errors.Join(json.Unmarshal(manifest, &described), os.RemoveAll(live), os.CopyFS(live, os.DirFS(filepath.Join(dir, "data")))); err != nil {
		return nil, described, err
	}
	// Otherwise the copy would be written out during the timed fsyncs.
	syscall.Sync()
	if err = server.Restart(ctx); err == nil && kind.revive != nil {
		err = kind.revive(ctx, server)
	}
	return server, described, err
}

// tally is what an archive must hold: distinct messages, and timeline rows.
type tally struct{ Messages, Deliveries int64 }

// check counts the archive's rows from a mid on.
func (t tally) check(ctx context.Context, stored *archive.Archive, fromMid int64) error {
	var found tally
	err := stored.QueryRow(ctx, `SELECT
		(SELECT toInt64(uniqExact(mid)) FROM bodies WHERE mid >= $1 AND deleted_at = 0),
		(SELECT toInt64(count()) FROM timelines FINAL WHERE mid >= $1)`, fromMid).Scan(&found.Messages, &found.Deliveries)
	if err == nil && found != t {
		err = fmt.Errorf("the archive holds %+v, but the source was given %+v", found, t)
	}
	return err
}
