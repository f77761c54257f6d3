package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/ingest"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	firstVersion = 1 << 40
	testTimeout  = 30 * time.Second

	bodyColumns = `(id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, _mid BIGINT NOT NULL,
		_from VARCHAR(64) NOT NULL DEFAULT 'bob', _type TINYINT NOT NULL DEFAULT 0, _target VARCHAR(129) NOT NULL DEFAULT 'alice',
		_line INT NOT NULL DEFAULT 0, _data BLOB NOT NULL, _searchable_key TEXT, _dt DATETIME NOT NULL DEFAULT '2025-03-15 12:00:00',
		_content_type INT NOT NULL DEFAULT 0, _to VARCHAR(64), UNIQUE KEY (_mid DESC)) CHARSET utf8mb4`
	userColumns = `(id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, _mid BIGINT NOT NULL,
		_uid VARCHAR(64) NOT NULL DEFAULT 'alice', _seq BIGINT NOT NULL DEFAULT 0, _dt DATETIME NOT NULL DEFAULT '2025-03-15 12:00:00',
		_line INT NOT NULL DEFAULT 0, _type TINYINT NOT NULL DEFAULT 0, _target VARCHAR(129) NOT NULL DEFAULT 'alice|bob',
		_directing TINYINT(1) NOT NULL DEFAULT 0, _cont_type INT NOT NULL DEFAULT 0, KEY by_mid (_mid)) CHARSET utf8mb4`
	groupColumns = `(_mid BIGINT NOT NULL PRIMARY KEY, _sender VARCHAR(64) NOT NULL DEFAULT 'bob', _gid VARCHAR(64) NOT NULL DEFAULT 'team',
		_line INT NOT NULL DEFAULT 0, _client_id VARCHAR(64), _seq BIGINT NOT NULL DEFAULT 0, _persist_flag INT NOT NULL DEFAULT 3,
		_mentioned_type INT NOT NULL DEFAULT 0, _mentioned_targets BLOB, _to BLOB, _cont_type INT NOT NULL DEFAULT 0,
		_duration INT NOT NULL DEFAULT 0, _dt BIGINT NOT NULL DEFAULT 0) CHARSET utf8mb4`
	// The text message "hi".
	hi = "x'0801120268694003'"
	// _dt's default, in seconds.
	defaultWritten = 1742040000
)

// site is one database, with one connection on which the test writes.
type site struct {
	*Source
	t      testing.TB
	url    string
	writer *sql.Conn
}

func openSite(t testing.TB, address string) *site {
	t.Helper()
	source, err := Open(t.Context(), address)
	require.NoError(t, err)
	writer, err := testenv.OpenMySQL(t, address).Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = writer.Close(), source.Close() })
	return &site{Source: source, t: t, url: address, writer: writer}
}

// newSite makes a database with one table of each kind, beside the one that address names.
func newSite(t testing.TB, address string) *site {
	t.Helper()
	parent := openSite(t, address)
	name := fmt.Sprintf("site_%d", time.Now().UnixNano())
	parent.exec("CREATE DATABASE " + name)
	t.Cleanup(func() { _, _ = parent.db.ExecContext(context.Background(), "DROP DATABASE IF EXISTS "+name) })
	return openSite(t, editURL(t, address, func(u *url.URL) { u.Path = "/" + name })).withTables()
}

func (s *site) withTables() *site {
	s.exec("CREATE TABLE t_messages_0 "+bodyColumns, "CREATE TABLE t_user_messages_0 "+userColumns, "CREATE TABLE t_group_messages_0 "+groupColumns)
	return s
}

func editURL(t testing.TB, address string, edit func(*url.URL)) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	edit(parsed)
	return parsed.String()
}

func (s *site) exec(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		_, err := s.writer.ExecContext(s.t.Context(), statement)
		require.NoError(s.t, err, statement)
	}
}

func deliver(mid int64) string {
	return fmt.Sprintf("INSERT INTO t_user_messages_0 (_mid) VALUES (%d)", mid)
}

func (s *site) head() string {
	s.t.Helper()
	head, err := s.Head(s.t.Context())
	require.NoError(s.t, err)
	return head
}

func (s *site) resume(position string) ingest.Resumption {
	s.t.Helper()
	resumption, err := s.Resume(s.t.Context(), position)
	require.NoError(s.t, err)
	return resumption
}

func (s *site) readAll() *schema.Batch {
	s.t.Helper()
	batch, err := s.Read(s.t.Context(), nil, schema.AllMids, 1<<30)
	require.NoError(s.t, err)
	return batch
}

// logOf runs statements while nothing follows, and then reads what they logged.
func (s *site) logOf(statements ...string) *recorder {
	s.t.Helper()
	from := s.head()
	s.exec(statements...)
	return s.replay(from, firstVersion)
}

// replay follows up to now. Every unreadable write is allowed and recorded.
func (s *site) replay(from string, version uint64) *recorder {
	s.t.Helper()
	log := new(recorder)
	require.NoError(s.t, s.followUntilNow(from, version, log))
	last := version
	for _, c := range log.changes {
		if c.what != "end" {
			require.GreaterOrEqual(s.t, c.version, last+versionStep, c.what)
			last = c.version
		}
		if c.problem != nil || strings.HasPrefix(c.what, "filled") {
			last += schema.CopyVersions - versionStep
		}
	}
	return log
}

func (s *site) followUntilNow(from string, version uint64, log *recorder) error {
	now, err := s.Now(s.t.Context())
	require.NoError(s.t, err)
	ctx, stop := context.WithTimeoutCause(s.t.Context(), testTimeout, fmt.Errorf("the log was not read through %s", now))
	defer stop()
	log.onReached = func(m mark) {
		if m.readThrough.After(now) {
			stop()
		}
	}
	if err := s.Follow(ctx, from, version, log); err != context.Canceled { //nolint:errorlint // only stop gives exactly this
		return err
	}
	return nil
}

// followLive follows in the background, from the moment it returns until the test ends.
func (s *site) followLive(from string) (*recorder, <-chan error) {
	log, ended := new(recorder), make(chan error, 1)
	go func() { ended <- s.Follow(s.t.Context(), from, firstVersion, log) }()
	s.awaitReadThroughNow(log)
	return log, ended
}

func (s *site) awaitReadThroughNow(log *recorder) {
	s.t.Helper()
	now, err := s.Now(s.t.Context())
	require.NoError(s.t, err)
	require.Eventually(s.t, func() bool { return log.last().readThrough.After(now) }, testTimeout, 5*time.Millisecond)
}

type change struct {
	what     string
	version  uint64
	body     *schema.Body
	delivery *schema.Delivery
	deletion ingest.Deletion
	problem  *fault.Halt
}

type mark struct {
	position    string
	version     uint64
	readThrough time.Time
	// How many changes came before it.
	changes int
}

// recorder is an ingest.Log that keeps all it is given.
type recorder struct {
	mu        sync.Mutex
	changes   []change
	marks     []mark
	onReached func(mark)
	// Whether an unreadable write ends Follow.
	strict bool
}

func (r *recorder) add(c change) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.changes = append(r.changes, c)
	return nil
}

func (r *recorder) PutBody(b *schema.Body) error {
	return r.add(change{what: fmt.Sprint("+body ", b.Mid), version: b.Version, body: b})
}

func (r *recorder) PutDelivery(d *schema.Delivery) error {
	return r.add(change{what: fmt.Sprint("+", d.Mid), version: d.Version, delivery: d})
}

func (r *recorder) DeleteBody(b *schema.Body, deletion ingest.Deletion) error {
	return r.add(change{what: fmt.Sprint("-body ", b.Mid), version: b.Version, body: b, deletion: deletion})
}

func (r *recorder) DeleteDelivery(d *schema.Delivery, deletion ingest.Deletion) error {
	return r.add(change{what: fmt.Sprint("-", d.Mid), version: d.Version, delivery: d, deletion: deletion})
}

func (r *recorder) EndTransaction() { _ = r.add(change{what: "end"}) }

func (r *recorder) Emptied(table string, version uint64, _ time.Time) {
	_ = r.add(change{what: "emptied " + table, version: version})
}

func (r *recorder) Trimmed(table string, version uint64, _ time.Time, below int64) {
	_ = r.add(change{what: fmt.Sprintf("trimmed %s below %d", table, below), version: version})
}

func (r *recorder) Filled(table string, version uint64) {
	_ = r.add(change{what: "filled " + table, version: version})
}

func (r *recorder) Unreadable(table string, version uint64, _ time.Time, problem *fault.Halt) error {
	if r.strict {
		return problem
	}
	return r.add(change{what: strings.TrimSpace("unreadable " + table), version: version, problem: problem})
}

func (r *recorder) Reached(position string, version uint64, readThrough time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marks = append(r.marks, mark{position, version, readThrough, len(r.changes)})
	if r.onReached != nil {
		r.onReached(r.marks[len(r.marks)-1])
	}
}

func (r *recorder) last() mark {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.marks) == 0 {
		return mark{}
	}
	return r.marks[len(r.marks)-1]
}

// summary lists the changes, as in "+1, -body 2, end".
func (r *recorder) summary() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var words []string
	for _, c := range r.changes {
		words = append(words, c.what)
	}
	return strings.Join(words, ", ")
}

// batch returns the rows that were put.
func (r *recorder) batch() *schema.Batch {
	batch := new(schema.Batch)
	for _, c := range r.changes {
		switch {
		case c.what[0] != '+':
		case c.body != nil:
			batch.Bodies = append(batch.Bodies, c.body)
		default:
			batch.Deliveries = append(batch.Deliveries, c.delivery)
		}
	}
	return batch
}

// contents prints a batch's events in a fixed order, without their versions.
func contents(batch *schema.Batch) (lines []string) {
	for _, b := range batch.Bodies {
		lines = append(lines, fmt.Sprintf("body %d %+v %q %q %d %d %x %q", b.Mid, b.Conversation(), b.Sender, b.Recipient,
			b.ContentType, b.ExpireSeconds, b.Data, b.SearchableKey))
	}
	for _, d := range batch.Deliveries {
		lines = append(lines, fmt.Sprintf("row %d %+v %q %q %d super=%t directed=%t", d.Mid, d.Conversation(), d.User, d.ShownTarget,
			d.ContentType, d.SuperGroup, d.Directed))
	}
	slices.Sort(lines)
	return lines
}
