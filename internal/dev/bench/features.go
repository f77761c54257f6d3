package bench

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"wfarchive/internal/stage"
)

const pollGap = 100 * time.Millisecond

// timeRelay copies the source through relay files, with a carrier that only
// renames them. The time includes the start of both stages.
func (l *lab) timeRelay(ctx context.Context, _ pipeline, from source) (time.Duration, error) {
	url, err := l.newDatabase(ctx)
	if err != nil {
		return 0, err
	}
	dir := filepath.Join(l.clickhouse.Dir(), uniqueName())
	l.closeLater(func() error { return os.RemoveAll(dir) })
	carrying, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for stage.Sleep(carrying, pollGap) {
			// A file that cannot be moved yet stays for the next round.
			files, _ := filepath.Glob(filepath.Join(dir, "outbox", "ready", "*"))
			for _, file := range files {
				_ = os.Rename(file, filepath.Join(dir, "inbox", "ready", filepath.Base(file)))
			}
		}
	}()
	install, began := l.newInstall(ctx, url).With("SOURCE_URL", from.URL(), "STREAM_URL", "file://"+dir), time.Now()
	// A sink is not at work until its first file has come.
	ingest, err := l.start(ctx, install, "ingest")
	if err != nil {
		return 0, err
	}
	p, err := l.startSink(ctx, install)
	if err != nil {
		return 0, err
	}
	p.ingest = ingest
	ended, err := p.catchUp(ctx)
	if err != nil {
		return 0, err
	}
	return ended.Sub(began), from.Start.Tally.check(ctx, p.stored, 0)
}

// timeDownload asks for an export as the console does.
func (l *lab) timeDownload(ctx context.Context, p pipeline, _ source) (took time.Duration, err error) {
	query, err := l.start(ctx, p.Install, "query")
	if err != nil {
		return 0, err
	}
	began := time.Now()
	download := call{url: query.URL() + "/api/audit/export", adminToken: p.Settings["ADMIN_TOKEN"], body: []byte(`{"group":"` + bigGroup + `"}`)}
	err = download.do(ctx, func(body []byte) error {
		took = time.Since(began)
		_, err := zip.NewReader(bytes.NewReader(body), int64(len(body)))
		return err
	})
	return took, err
}

// timeWatchWords puts a sink with a new list in place of the first, and waits until every message that holds its word is flagged.
func (l *lab) timeWatchWords(ctx context.Context, p pipeline, _ source) (time.Duration, error) {
	var want, flagged uint64
	err := p.stored.QueryRow(ctx, "SELECT uniqExact(mid) FROM bodies WHERE position(searchable_key, ?) AND deleted_at = 0", commonWord).Scan(&want)
	if err != nil {
		return 0, err
	}
	list := filepath.Join(l.clickhouse.Dir(), uniqueName())
	if err := os.WriteFile(list, []byte(commonWord+"\n"+absentWord), 0o600); err != nil {
		return 0, err
	}
	if err := p.sink.Stop(); err != nil {
		return 0, err
	}
	if _, err := l.startStage(ctx, p.With("WATCH_WORDS", list), "sink"); err != nil {
		return 0, err
	}
	began := time.Now()
	err = until(ctx, "the watch word to be flagged", pollGap, longestRun, func() (bool, error) {
		err := p.stored.QueryRow(ctx, "SELECT uniqExact(mid) FROM watch_flags").Scan(&flagged)
		return flagged >= want, err
	})
	took := time.Since(began)
	return took, errors.Join(err, p.sink.Restart(ctx))
}
