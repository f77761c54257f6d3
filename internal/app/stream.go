package app

import (
	"context"
	"errors"
	"io"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/kafka"
	"wfarchive/internal/stream/relay"
	"wfarchive/sink"
)

var errNoStream = errors.New("no stream is set: put it in WFARCHIVE_STREAM_URL, as kafka://host:9092/topic or file:///folder; only `wfarchive run` needs none")

// Stream is both ends of a stream, and its upkeep.
type Stream interface {
	stream.Writer
	stream.Reader
	stream.Inspector
	io.Closer
	Diagnose(ctx context.Context) []fault.Finding
}

// Stream opens the stream, and creates what it lacks.
func (a *App) Stream(ctx context.Context) (Stream, error) {
	if a.stream != nil {
		return a.stream, nil
	}
	opened, err := a.connectStream()
	if err != nil {
		return nil, err
	}
	if err := opened.Prepare(ctx); err != nil {
		return nil, err
	}
	a.stream = opened
	return opened, nil
}

func (a *App) connectStream() (Stream, error) {
	switch scheme(a.Config.StreamURL) {
	case "kafka":
		connected, err := kafka.Connect(a.Config.StreamURL)
		if err != nil {
			return nil, err
		}
		a.closers = append(a.closers, connected.Close)
		return connected, nil
	case "file":
		opened, err := relay.Open(a.Config.StreamURL)
		if err != nil {
			return nil, err
		}
		return opened, nil
	case "":
		return nil, errNoStream
	default:
		return nil, errors.New("the stream URL must start with kafka:// or file://")
	}
}

// writer returns where ingest writes: the stream, or with none, the archive.
func (a *App) writer(ctx context.Context, sinkStage *stage.Stage) (stream.Writer, error) {
	if a.Config.StreamURL != "" {
		return a.Stream(ctx)
	}
	into, err := a.Archive(ctx)
	return &sink.Direct{Archive: into, Stage: sinkStage, Board: a.board}, err
}
