// Package engine runs the embedded ClickHouse as a supervised child process.
//
// The child is this same program, which loads the chDB library and serves the
// native protocol on loopback. Clients treat it as any ClickHouse server, and
// a crash in the engine does not take its parent down.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"wfarchive/internal/serverurl"
	"wfarchive/internal/stage"
)

const (
	firstRestartDelay = 100 * time.Millisecond
	maxRestartDelay   = 30 * time.Second
)

// BackupDisk is how the engine writes backups to a bucket. Unlike a server, it lacks the threads for BACKUP TO S3.
const BackupDisk = "wfarchive_backups"

var errKilled = errors.New("killed")

// Options configure an engine. Only DataDir is required.
type Options struct {
	// DataDir gets a subdirectory, clickhouse, with all the engine's files.
	DataDir string
	// Config is XML that is merged into the <clickhouse> element of the configuration.
	Config string
	// Cold is the bucket behind ColdPolicy. Once given, it is needed at every start.
	Cold *serverurl.Bucket
	// Backups is the bucket behind BackupDisk. The engine starts and works while it is out of reach.
	Backups *serverurl.Bucket
	// QueryLog turns on system.query_log, which records search keywords.
	QueryLog bool
	// Port and Password replace those generated at the first start.
	Port     int
	Password string
	// Log is told of crashes and restarts.
	Log zerolog.Logger

	checkInterval time.Duration
}

// Engine is a running embedded ClickHouse.
type Engine struct {
	dir     string
	library string
	access  access
	lock    *os.File
	opts    Options

	// checked is the paths of the new parts that were read back. brokenPart is one that failed.
	checked    map[string]bool
	brokenPart string

	current atomic.Pointer[process]
	cancel  context.CancelCauseFunc
	done    chan struct{}
	stopErr error // set before done is closed
}

// Start returns once the engine answers. The context bounds only that wait:
// the engine runs until Stop or the end of this process, so that a cancelled
// caller can still write its last batch.
func Start(ctx context.Context, opts Options) (*Engine, error) {
	if !hookCalled {
		return nil, errors.New("engine.RunIfChild must be called first in main or TestMain")
	}
	if opts.DataDir == "" {
		return nil, errors.New("the embedded ClickHouse needs a data directory: set WFARCHIVE_DATA_DIR")
	}
	library, err := libraryPath()
	if err != nil {
		return nil, err
	}
	if opts.DataDir, err = filepath.Abs(opts.DataDir); err != nil {
		return nil, err
	}
	e := &Engine{dir: engineDir(opts.DataDir), library: library, opts: opts, done: make(chan struct{})}
	if e.lock, err = claim(ctx, e.dir); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", opts.DataDir, err)
	}
	first, err := e.configureAndLaunch(ctx)
	if err != nil {
		e.lock.Close()
		return nil, fmt.Errorf("start the embedded ClickHouse: %w", err)
	}
	ctx, e.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go func() {
		defer close(e.done)
		defer e.lock.Close()
		if err := e.supervise(ctx, first); err != nil {
			e.stopErr = fmt.Errorf("stop the embedded ClickHouse: %w", err)
		}
	}()
	return e, nil
}

// URL is the engine's clickhouse:// address, password included.
func (e *Engine) URL() string { return e.access.url() }

// PID is the id of the latest child process.
func (e *Engine) PID() int { return e.current.Load().cmd.Process.Pid }

// Stop shuts the engine down in order and frees the data directory. Close its
// clients first: it waits about five seconds for open connections.
func (e *Engine) Stop() error {
	e.cancel(nil)
	<-e.done
	return e.stopErr
}

// Kill is Stop by SIGKILL.
func (e *Engine) Kill() {
	e.cancel(errKilled)
	<-e.done
}

func (e *Engine) configureAndLaunch(ctx context.Context) (_ *process, err error) {
	if err := checkBucket(e.dir, e.opts.Cold); err != nil {
		return nil, err
	}
	if e.access, err = chooseAccess(e.dir, e.opts); err != nil {
		return nil, err
	}
	if err := writeConfig(e.dir, e.opts, e.access.Password); err != nil {
		return nil, err
	}
	first, err := e.launch(ctx)
	if err != nil && e.opts.Cold != nil {
		return nil, fmt.Errorf("check first that WFARCHIVE_COLD_URL can read %s: %s", e.opts.Cold.Endpoint, e.opts.Cold.Redact(err.Error()))
	} else if err != nil {
		return nil, err
	}
	if err := e.adoptBucket(ctx, e.opts.Cold); err != nil {
		first.kill()
		return nil, err
	}
	return first, nil
}

// supervise replaces the child whenever it exits, until ctx ends.
func (e *Engine) supervise(ctx context.Context, p *process) error {
	delay := backoff.NewExponentialBackOff()
	delay.InitialInterval, delay.MaxInterval = firstRestartDelay, maxRestartDelay
	for {
		started := time.Now()
		e.watch(ctx, p)
		if ctx.Err() != nil {
			if errors.Is(context.Cause(ctx), errKilled) {
				p.kill()
				return nil
			}
			return p.stop()
		}
		if time.Since(started) > maxRestartDelay {
			delay.Reset()
		}
		for err := p.outcome(); err != nil; p, err = e.launch(ctx) {
			if ctx.Err() == nil {
				e.opts.Log.Error().Err(err).Msg("the embedded ClickHouse is down; restarting it")
			}
			if !stage.Sleep(ctx, delay.NextBackOff()) {
				return nil
			}
		}
		e.opts.Log.Info().Msg("the embedded ClickHouse is back")
	}
}

// watch checks new parts until the child exits or ctx ends. It ends a child
// that has a broken one, since only a start brings a part's sources back.
func (e *Engine) watch(ctx context.Context, p *process) {
	for {
		select {
		case <-p.exited:
			return
		case <-ctx.Done():
			return
		case <-time.After(cmp.Or(e.opts.checkInterval, checkInterval)):
		}
		broken, err := e.checkNewParts(ctx)
		if err != nil && ctx.Err() == nil {
			e.opts.Log.Warn().Err(err).Msg("new parts could not be read back")
		}
		if broken != "" {
			e.opts.Log.Error().Str("part", broken).Msg("a new part is broken, so the parts that it was made from take its place; check the disk")
			e.brokenPart = broken
			p.kill()
		}
	}
}
