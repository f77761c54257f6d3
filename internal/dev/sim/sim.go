// Package sim plays a Wildfire IM server for tests, the demo and benchmarks. It writes the
// real tables as Wildfire does, and records what each user should then see in an archive.
//
// The record follows from the actions alone and shares no visibility code with the product.
// It matches the source whenever no action is under way and none has failed part-way.
package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/wildfiretest"
)

// Options describe the simulated site. The zero value is a new install with shipped settings.
type Options struct {
	// Zone is the IM server's time zone. The default is UTC+8.
	Zone *time.Location
	// XOR is message.encrypt_message_content.
	XOR bool
	// NoRemoteSearch is message.disable_remote_search.
	NoRemoteSearch bool
	// Upload, if set, gives the generated messages files that can be fetched.
	Upload Upload
	// OldInstall makes an edit on MySQL add a second body for the mid.
	OldInstall bool
	Mongo      store.MongoOptions
	// LazyTables creates each table at its first row, which is much quicker for a small test.
	LazyTables bool
	// NoRecord keeps memory flat in large runs. Views are empty and actions on a mid fail.
	NoRecord bool
	// DirectoryURL, if set, is the MySQL database that gets the users and groups. It may be the source.
	DirectoryURL string
	// IM, if set, is told of every group and member.
	IM *imapi.Server
}

// Sim is one site. Its methods are safe for concurrent use.
type Sim struct {
	opts       Options
	store      store.Store
	bareBodies bool
	created    sync.Map
	written    map[store.Kind]*atomic.Int64

	// The record must apply conflicting actions in the order that the source did. So changes to
	// existing rows take turns, and those that could catch a half-written message wait for sends.
	changing sync.Mutex
	sending  sync.RWMutex

	// mu guards the rest, and is never held across a write.
	mu        sync.Mutex
	serial    int
	clock     time.Time
	seqs      map[string]int64
	groups    map[string]*group
	channels  map[string]channel
	messages  map[int64]*entry
	timelines map[string][]delivery
	directory directory
}

// Open connects to a mysql:// or mongodb:// source and creates Wildfire's message tables.
func Open(ctx context.Context, sourceURL string, opts Options) (*Sim, error) {
	s := newSim(opts)
	s.bareBodies = store.IsMongo(sourceURL) && opts.Mongo.BareBodies
	var err error
	s.store, err = store.Open(ctx, sourceURL, store.Options{Zone: s.opts.Zone, OldInstall: opts.OldInstall, Mongo: opts.Mongo})
	if err != nil {
		return nil, err
	}
	if opts.DirectoryURL != "" {
		if s.directory.store, err = store.OpenDirectory(ctx, opts.DirectoryURL); err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.directory.history, s.directory.destroyed = map[store.EntryKey][]store.Entry{}, map[string]int64{}
	}
	if opts.LazyTables {
		return s, nil
	}
	var creating errgroup.Group
	creating.SetLimit(4)
	for _, t := range allTables {
		creating.Go(func() error { return s.create(ctx, t) })
	}
	if err := creating.Wait(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

var allTables = store.Tables(store.Bodies, store.UserRows, store.GroupRows)

func newSim(opts Options) *Sim {
	if opts.Zone == nil {
		opts.Zone = time.FixedZone("UTC+8", 8*60*60)
	}
	return &Sim{
		opts:      opts,
		written:   map[store.Kind]*atomic.Int64{store.Bodies: {}, store.UserRows: {}, store.GroupRows: {}},
		seqs:      map[string]int64{},
		groups:    map[string]*group{},
		channels:  map[string]channel{},
		messages:  map[int64]*entry{},
		timelines: map[string][]delivery{},
	}
}

// Close disconnects from the source. The record stays readable.
func (s *Sim) Close() error {
	if s.directory.store == nil {
		return s.store.Close()
	}
	return errors.Join(s.store.Close(), s.directory.store.Close())
}

// Counts are rows inserted or rewritten. Deletes do not change them.
type Counts struct{ Bodies, UserRows, GroupRows int64 }

// Total is the sum over all tables.
func (c Counts) Total() int64 { return c.Bodies + c.UserRows + c.GroupRows }

// Written counts the rows committed so far.
func (s *Sim) Written() Counts {
	return Counts{s.written[store.Bodies].Load(), s.written[store.UserRows].Load(), s.written[store.GroupRows].Load()}
}

func (s *Sim) create(ctx context.Context, t store.Table) error {
	if _, done := s.created.Load(t); done {
		return nil
	}
	if err := s.store.Create(ctx, t); err != nil {
		return fmt.Errorf("create %s: %w", t, err)
	}
	s.created.Store(t, true)
	return nil
}

// insert writes rows of one table in one statement.
func (s *Sim) insert(ctx context.Context, rows ...store.Row) error {
	return s.write(ctx, rows[0].Table(), len(rows), func() error { return s.store.Insert(ctx, rows...) })
}

// insertEach writes every row as its own transaction.
func (s *Sim) insertEach(ctx context.Context, rows []store.Row) error {
	for _, row := range rows {
		if err := s.insert(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sim) upsert(ctx context.Context, b *store.Body) error {
	return s.write(ctx, b.Table(), 1, func() error { return s.store.Upsert(ctx, b) })
}

func (s *Sim) write(ctx context.Context, t store.Table, rows int, statement func() error) error {
	if err := s.SyncDirectory(ctx); err != nil {
		return err
	}
	if err := s.create(ctx, t); err != nil {
		return err
	}
	if err := statement(); err != nil {
		return fmt.Errorf("write to %s: %w", t, err)
	}
	s.written[t.Kind].Add(int64(rows))
	return nil
}

// remove deletes all that the filter selects, repeating the statement if it has a limit.
func (s *Sim) remove(ctx context.Context, t store.Table, f store.Filter) error {
	for {
		deleted, err := s.store.Delete(ctx, t, f)
		if err != nil {
			return fmt.Errorf("delete from %s: %w", t, err)
		}
		if !deleted || f.Limit == 0 {
			return nil
		}
	}
}

// timeOf returns at, or for the zero time the present, which never runs backwards.
func (s *Sim) timeOf(at time.Time) time.Time {
	if !at.IsZero() {
		return at.Truncate(time.Millisecond)
	}
	if now := time.Now().Truncate(time.Millisecond); now.After(s.clock) {
		s.clock = now
	}
	return s.clock
}

// nextMid moves to another node when the counter wraps, so that any number of messages up to
// two million can share a millisecond.
func (s *Sim) nextMid(sent time.Time) int64 {
	const counters, nodes = 1 << 15, 63
	s.serial++
	return wildfiretest.NewMid(sent, 1+s.serial/counters%nodes, s.serial%counters)
}
