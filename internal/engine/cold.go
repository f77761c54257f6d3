package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"wfarchive/internal/serverurl"
)

const (
	// ColdPolicy is the storage policy of an engine that was given a bucket.
	ColdPolicy = "wfarchive_cold"

	// coldFile holds the endpoint of the bucket that the tables may point into.
	coldFile = "cold-endpoint"

	bucketTimeout = 30 * time.Second
)

// checkBucket refuses to start without the bucket that an earlier start had.
// ClickHouse would set the parts that it cannot find aside, and serve the rest.
func checkBucket(dir string, bucket *serverurl.Bucket) error {
	path := filepath.Join(dir, coldFile)
	known, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case bucket == nil:
		return fmt.Errorf("old messages are kept at %s: set WFARCHIVE_COLD_URL to it", known)
	case bucket.Endpoint != string(known):
		return fmt.Errorf("old messages are kept at %s: set WFARCHIVE_COLD_URL to it, or if you have copied its objects to the new place, delete %s", known, path)
	}
	return nil
}

// adoptBucket writes to the bucket and reads from it, which the engine does not check by itself, and then remembers it.
func (e *Engine) adoptBucket(ctx context.Context, bucket *serverurl.Bucket) error {
	if bucket == nil {
		return nil
	}
	conn, err := e.access.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	err = conn.Exec(ctx, "CREATE TEMPORARY TABLE probe (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS disk = 'cold' AS SELECT 1")
	if err == nil {
		err = conn.QueryRow(ctx, "SELECT n FROM probe").Scan(new(uint8))
	}
	if err != nil {
		return fmt.Errorf("cannot write to %s, so check WFARCHIVE_COLD_URL and the bucket: %s", bucket.Endpoint, bucket.Redact(err.Error()))
	}
	return replaceFile(filepath.Join(e.dir, coldFile), []byte(bucket.Endpoint))
}

// bucketIsSound starts an empty engine, to learn that the cold parts are where
// an earlier start left them and that the bucket answers.
func (e *Engine) bucketIsSound(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(e.dir, coldFile)); err != nil {
		return errors.New("the bucket is not the one of the last start")
	}
	opts := Options{DataDir: filepath.Join(e.dir, "probe"), Cold: e.opts.Cold}
	defer os.RemoveAll(opts.DataDir)
	empty, err := Start(ctx, opts)
	if err != nil {
		return err
	}
	return empty.Stop()
}
