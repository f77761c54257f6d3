package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/bench/original"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

const (
	// referenceRows is the history that pages are read from, over referenceSpan.
	referenceRows   = 3_000_000
	millionMessages = 15_000_000
	referenceSpan   = fiveYears / 10
	fiveYears       = 1826 * day

	publishRows        = 50_000
	originalInsertRows = 500_000
)

var keptClickHouse = keepable{start: startClickHouse, folder: "clickhouse/db"}

// loaded is an archive that was filled through the sink.
type loaded struct {
	*stack.Server `json:"-"`
	Tally         tally
	// LoadRate is in rows a second, and includes making the rows up.
	LoadRate float64
	// Ended is when the last message was sent.
	Ended  time.Time
	Probes []probe
}

func (l *lab) referenceArchive(ctx context.Context) (loaded, error) {
	return l.archiveBesideOriginal(ctx, referenceRows, original.Shipped, original.Tuned)
}

// archiveBesideOriginal holds the same rows on both sides, fully merged.
func (l *lab) archiveBesideOriginal(ctx context.Context, rows int, layouts ...original.Layout) (loaded, error) {
	rows = l.scaled(rows, rows/100)
	return l.keptArchive(ctx, fmt.Sprintf("archive-%d", rows), func(server *stack.Server, end time.Time) (loaded, error) {
		history := l.generate(l.workload(rows), end, referenceSpan)
		a, err := l.load(ctx, server, nil, history, rows)
		if err == nil {
			err = l.loadOriginal(ctx, server, history, layouts)
		}
		if err != nil {
			return a, err
		}
		merges := []string{"OPTIMIZE TABLE bodies FINAL", "OPTIMIZE TABLE timelines FINAL"}
		for _, layout := range layouts {
			merges = append(merges, "OPTIMIZE TABLE "+layout.Name+".message_archive FINAL")
		}
		ctx, cancel := context.WithTimeout(ctx, longestRun)
		defer cancel()
		return a, l.exec(ctx, server, merges...)
	})
}

// grownArchive ends with the reference archive's messages, after nine times as many.
func (l *lab) grownArchive(ctx context.Context) (loaded, error) {
	rows := l.scaled(referenceRows, 30_000)
	return l.keptArchive(ctx, fmt.Sprintf("archive-10x%d", rows), func(server *stack.Server, end time.Time) (loaded, error) {
		earlier := l.workload(9 * rows)
		earlier.Seed++
		return l.load(ctx, server, l.generate(earlier, end.Add(-referenceSpan), fiveYears-referenceSpan), l.generate(l.workload(rows), end, referenceSpan), rows)
	})
}

// keptArchive ends before any bulk-loaded source begins, so that one can be copied into it.
func (l *lab) keptArchive(ctx context.Context, name string, fill func(server *stack.Server, end time.Time) (loaded, error)) (loaded, error) {
	var migrations []string
	paths, err := fs.Glob(schema.Migrations, "migrations/*")
	for _, path := range paths {
		text, readErr := schema.Migrations.ReadFile(path)
		migrations, err = append(migrations, string(text)), errors.Join(err, readErr)
	}
	if err != nil {
		return loaded{}, err
	}
	server, described, err := kept(ctx, l, keptClickHouse, name, migrations, func(server *stack.Server) (loaded, error) {
		end := time.Now().Add(-2 * bulkSpan)
		a, err := fill(server, end)
		a.Ended = end
		return a, err
	})
	described.Server = server
	return described, err
}

func (l *lab) generate(w sim.Workload, end time.Time, span time.Duration) iter.Seq[store.Row] {
	return sim.Generate(sim.Options{}, w, end.Add(-span), end)
}

func (l *lab) exec(ctx context.Context, server *stack.Server, statements ...string) error {
	stored, err := l.openArchive(ctx, server.URL())
	for _, statement := range statements {
		if err == nil {
			err = stored.Exec(ctx, statement)
		}
	}
	return err
}

// load publishes rows to a stream that a sink drains, and waits for the merges
// that follow. Probes come from the latest rows, of which there are about latestRows.
func (l *lab) load(ctx context.Context, server *stack.Server, earlier, latest iter.Seq[store.Row], latestRows int) (a loaded, err error) {
	p, err := l.startSink(ctx, l.newInstall(ctx, server.URL()))
	if err != nil {
		return a, err
	}
	topic, err := l.openStream(ctx, p.Install)
	if err != nil {
		return a, err
	}
	began, version, batch := time.Now(), schema.NextEpoch(0, time.Now()), new(schema.Batch)
	probes := newProber(latestRows)
	for part, rows := range []iter.Seq[store.Row]{earlier, latest} {
		if rows == nil {
			continue
		}
		for row := range rows {
			if _, isBody := row.(*store.Body); isBody && batch.Rows() >= publishRows {
				if err := topic.Publish(ctx, batch); err != nil {
					return a, err
				}
				batch = new(schema.Batch)
			}
			version++
			a.Tally.add(batch, row, version)
			if part == 1 {
				probes.see(row)
			}
			if done := a.Tally.Messages + a.Tally.Deliveries; done%10_000_000 == 0 {
				l.say("published %d million rows", done/1_000_000)
			}
		}
	}
	batch.Mark = &schema.Mark{Version: version, ReadThrough: time.Now().Add(time.Minute).UnixMilli()}
	if err := topic.Publish(ctx, batch); err != nil {
		return a, err
	}
	ended, err := p.catchUp(ctx)
	if err != nil {
		return a, err
	}
	a.LoadRate = float64(a.Tally.Messages+a.Tally.Deliveries) / ended.Sub(began).Seconds()
	a.Probes = probes.finish(l.Seed)
	if err := settle(ctx, p.stored); err != nil {
		return a, err
	}
	if err := a.Tally.check(ctx, p.stored, 0); err != nil {
		return a, err
	}
	// The topic will not be kept, and the next sink starts on another.
	return a, errors.Join(p.sink.Stop(), p.stored.Exec(ctx, "TRUNCATE TABLE archive_progress"))
}

// add puts into the batch the event that ingest would make of a row, and counts it.
func (t *tally) add(batch *schema.Batch, row store.Row, version uint64) {
	var delivery *schema.Delivery
	switch r := row.(type) {
	case *store.Body:
		body := &schema.Body{
			Mid: r.Mid, Version: version, ConvType: r.Type, ConvTarget: r.Target, ConvLine: r.Line, Sender: r.From,
			Data: r.Data, SearchableKey: *r.SearchableKey,
		}
		body.Normalize()
		batch.Bodies = append(batch.Bodies, body)
		t.Messages++
		return
	case *store.UserRow:
		delivery = &schema.Delivery{Mid: r.Mid, ConvType: r.Type, ConvTarget: r.Target, ConvLine: r.Line, User: r.User, ContentType: r.ContentType}
	case *store.GroupRow:
		delivery = &schema.Delivery{Mid: r.Mid, ConvType: wildfire.Group, ConvTarget: r.Group, ConvLine: r.Line, SuperGroup: true, ContentType: r.ContentType}
	}
	delivery.Version = version
	delivery.Normalize()
	batch.Deliveries = append(batch.Deliveries, delivery)
	t.Deliveries++
}

// settle waits until ClickHouse has merged all that it wants to.
func settle(ctx context.Context, stored *archive.Archive) error {
	quiet := 0
	return until(ctx, "merges to end", 250*time.Millisecond, longestRun, func() (bool, error) {
		var merges uint64
		err := stored.QueryRow(ctx, "SELECT count() FROM system.merges").Scan(&merges)
		if quiet++; merges > 0 {
			quiet = 0
		}
		return quiet > 8, err
	})
}

// loadOriginal gives each layout a copy of each message for each recipient.
func (l *lab) loadOriginal(ctx context.Context, server *stack.Server, history iter.Seq[store.Row], layouts []original.Layout) error {
	var loads errgroup.Group
	for _, layout := range layouts {
		tables, err := original.Create(ctx, databaseURL(server, layout.Name), layout)
		if err != nil {
			return errors.Join(err, loads.Wait())
		}
		l.closeLater(tables.Close)
		loads.Go(func() error {
			var body *store.Body
			var rows []original.Row
			var copies int64
			for row := range history {
				switch r := row.(type) {
				case *store.Body:
					body = r
				case *store.UserRow:
					// A recall's second row would replace the first, so only it is written.
					if r.ContentType == body.ContentType {
						rows, copies = append(rows, original.Row{Delivery: r, Body: body}), copies+1
					}
				}
				if len(rows) == originalInsertRows {
					if err := tables.Insert(ctx, rows); err != nil {
						return err
					}
					rows = rows[:0]
				}
			}
			if err := tables.Insert(ctx, rows); err != nil {
				return err
			}
			return tables.Expect(ctx, copies)
		})
	}
	return loads.Wait()
}
