// Package relay is a stream made of numbered files, which a carrier such as FTP
// or rsync takes one way from an outbox to an inbox. docs/relay.md describes it.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// What holds unless the URL says otherwise.
const (
	defaultRetentionDays = 7
	defaultTimeout       = 10 * time.Second
)

const (
	day              = 24 * time.Hour
	maxRetentionDays = 36500
	// pollInterval is how often a folder or a lock is looked at.
	pollInterval  = 100 * time.Millisecond
	pruneInterval = time.Hour
)

var errURLShape = errors.New("write the stream URL as file:///folder, with three slashes")

// Stream is one folder. Ingest makes an outbox in it and the sink an inbox;
// nothing else makes either.
type Stream struct {
	dir       string
	retention time.Duration
	// timeout is how long a file may be late or incomplete before it is reported.
	timeout time.Duration

	out *outbox
	in  inbox
	// ingests is set in a process that runs ingest, leading or not.
	ingests atomic.Bool
}

// Open reads a file:// URL, and touches nothing.
func Open(rawURL string) (*Stream, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil || parsed.User != nil || parsed.Host != "" && parsed.Host != "localhost" || !filepath.IsAbs(parsed.Path) {
		return nil, errURLShape
	}
	options, err := url.ParseQuery(parsed.RawQuery)
	if err != nil || parsed.Fragment != "" {
		return nil, errors.New("the stream URL is unclear: in a folder's name, write ? as %3F, # as %23 and % as %25")
	}
	dir := filepath.Clean(parsed.Path)
	s := &Stream{
		dir: dir, retention: defaultRetentionDays * day, timeout: defaultTimeout,
		out: &outbox{folder: folder(filepath.Join(dir, "outbox"))}, in: inbox{folder(filepath.Join(dir, "inbox"))},
	}
	for key := range options {
		switch value := options.Get(key); strings.ToLower(key) {
		case "retention-days":
			days, err := strconv.Atoi(value)
			if err != nil || days < 1 || days > maxRetentionDays {
				return nil, fmt.Errorf("retention-days in the stream URL must be from 1 to %d", maxRetentionDays)
			}
			s.retention = time.Duration(days) * day
		case "patience":
			if s.timeout, err = time.ParseDuration(value); err != nil || s.timeout <= 0 {
				return nil, errors.New("patience in the stream URL must be a duration, such as 90s or 5m")
			}
		default:
			return nil, fmt.Errorf("the stream URL has no option %q: there are retention-days and patience", key)
		}
	}
	return s, nil
}

// Prepare checks the folder. Each half is made by the stage that uses it.
func (s *Stream) Prepare(context.Context) error {
	if _, err := os.ReadDir(s.dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the stream URL must name a folder that this user may use: %w", err)
	}
	return nil
}

// Close has nothing to release: no file stays open between calls.
func (s *Stream) Close() error { return nil }
