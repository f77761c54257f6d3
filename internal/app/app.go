// Package app is wiring only: it opens the servers that the settings name, and hands them to the stages and to the commands' work.
package app

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"wfarchive/ingest"
	"wfarchive/ingest/mongo"
	"wfarchive/ingest/mysql"
	"wfarchive/ingest/purging"
	"wfarchive/internal/archive"
	"wfarchive/internal/config"
	"wfarchive/internal/doctor"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media"
	"wfarchive/internal/stream/kafka"
	"wfarchive/internal/stream/relay"
)

// openTimeout bounds the wait for a server at the start. Later outages are
// retried for as long as they last.
const openTimeout = time.Minute

var (
	errNoSource = errors.New("no source is set: put Wildfire's database in WFARCHIVE_SOURCE_URL, as mysql://user:password@host:3306/wfchat or mongodb://host/wfchat")
	errNoStream = errors.New("no stream is set: put it in WFARCHIVE_STREAM_URL, as kafka://host:9092/topic or file:///folder; only `wfarchive run` needs none")
)

// App opens each server when it is first asked for. It is safe for concurrent use, once Config is loaded.
type App struct {
	Config *config.Config

	source    once[purging.Source]
	purgeable once[purging.Source]
	directory once[ingest.OptionalSource]
	archive   once[*archive.Archive]
	stream    once[Stream]
	ledger    once[ledger.Service]
	files     once[*media.Library]
	// ownsEngine is set in the process that runs the embedded engine.
	ownsEngine atomic.Bool

	mu      sync.Mutex
	closers []func() error
}

// once keeps the first value that opens. A failure is tried again.
type once[T any] struct {
	mu     sync.Mutex
	value  T
	opened bool
}

func (o *once[T]) get(open func() (T, error)) (none T, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.opened {
		if o.value, err = open(); err != nil {
			return none, err
		}
		o.opened = true
	}
	return o.value, nil
}

func (a *App) onClose(closer func() error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closers = append(a.closers, closer)
}

// Close closes everything that was opened, last first.
func (a *App) Close() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Source opens Wildfire's database.
func (a *App) Source(ctx context.Context) (ingest.Source, error) { return a.readOnlySource(ctx) }

func (a *App) readOnlySource(ctx context.Context) (purging.Source, error) {
	return a.source.get(func() (purging.Source, error) { return a.openSource(ctx, a.Config.SourceURL) })
}

func (a *App) openSource(ctx context.Context, url string) (source purging.Source, err error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	switch scheme(url) {
	case "mysql":
		source, err = mysql.Open(ctx, url)
	case "mongodb", "mongodb+srv":
		source, err = mongo.Open(ctx, url)
	case "":
		err = errNoSource
	default:
		err = errors.New("the source URL must start with mysql:// or mongodb://")
	}
	if err == nil {
		a.onClose(source.Close)
	}
	return source, err
}

// Stream is both ends of a stream, and what looks after it.
type Stream = doctor.Stream

// Stream opens the stream, and creates what it lacks.
func (a *App) Stream(ctx context.Context) (Stream, error) {
	return a.stream.get(func() (Stream, error) {
		opened, err := a.connectStream()
		if err != nil {
			return nil, err
		}
		return opened, opened.Prepare(ctx)
	})
}

// connectStream does not dial.
func (a *App) connectStream() (Stream, error) {
	switch scheme(a.Config.StreamURL) {
	case "kafka":
		connected, err := kafka.Connect(a.Config.StreamURL)
		if err == nil {
			a.onClose(connected.Close)
		}
		return connected, err
	case "file":
		return relay.Open(a.Config.StreamURL)
	case "":
		return nil, errNoStream
	default:
		return nil, errors.New("the stream URL must start with kafka:// or file://")
	}
}

// Relay opens the stream, which must be a folder.
func (a *App) Relay(context.Context) (*relay.Stream, error) {
	if scheme(a.Config.StreamURL) != "file" {
		return nil, errors.New("the relay commands are for a stream of files: set WFARCHIVE_STREAM_URL to file:///folder")
	}
	return relay.Open(a.Config.StreamURL)
}

func scheme(url string) string {
	scheme, _, _ := strings.Cut(url, "://")
	return strings.ToLower(scheme)
}
