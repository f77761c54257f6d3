package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/batching"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	// pieceBytes bounds the events being decoded; as many again are being sent.
	pieceBytes = 2 << 20
	// flushInterval spaces inserts, because each makes parts that ClickHouse must merge.
	flushInterval = 100 * time.Millisecond
	// In a backlog, an insert stays open for backlogInterval, as long as each piece fills within backlogLull.
	backlogInterval = 500 * time.Millisecond
	backlogLull     = 75 * time.Millisecond
)

// load is the records of one insert.
type load struct {
	// piece is the events and letters that are still to be sent.
	piece      *schema.Batch
	letters    []archive.DeadLetter
	partitions map[int32]*partitionRead
	records    int
	rows       int
}

func newLoad() *load {
	return &load{piece: new(schema.Batch), partitions: map[int32]*partitionRead{}}
}

// partitionRead is how far a load goes in one partition.
type partitionRead struct {
	next    stream.Position
	lastMid int64
	mark    *schema.Mark
}

func (r *partitionRead) note(batch *schema.Batch) {
	for _, body := range batch.Bodies {
		r.lastMid = max(r.lastMid, body.Mid)
	}
	for _, row := range batch.Deliveries {
		r.lastMid = max(r.lastMid, row.Mid)
	}
	if batch.Mark != nil {
		r.mark = batch.Mark
	}
}

func (r *partitionRead) apply(progress *archive.Progress) {
	progress.NextOffset, progress.LeaderEpoch = r.next.Offset, r.next.LeaderEpoch
	progress.LastMid = max(progress.LastMid, uint64(r.lastMid))
	if r.mark != nil {
		// A deposed ingest may still send an older mark.
		progress.Version, progress.ReadThrough = max(progress.Version, r.mark.Version), max(progress.ReadThrough, r.mark.ReadThrough)
		progress.CopyLeft, progress.Position = r.mark.CopyLeft, r.mark.Position
	}
}

// loader decodes records while earlier ones are inserted.
type loader struct {
	archive  *archive.Archive
	streamID string
	sites    *siteGate
	// stored follows each insert, and comes at least every progressInterval.
	stored func(ctx context.Context, done *load, last bool) error
}

// run stores all that consume hands over, also when consume fails or ctx ends.
func (l *loader) run(ctx context.Context, consume func(context.Context, func(stream.Record) error) error) error {
	queue := batching.New(newLoad(), pieceBytes)
	reading, stopReading := context.WithCancel(ctx)
	readErr := make(chan error, 1)
	go func() {
		defer stopReading()
		readErr <- consume(reading, func(record stream.Record) error { return l.decode(reading, record, queue) })
	}()
	writing, stopWriting := stage.Lingering(ctx)
	defer stopWriting()

	var err error
	for flushed := time.Now(); err == nil && reading.Err() == nil; {
		queue.WaitAny(reading, flushed.Add(progressInterval))
		queue.WaitFull(reading, flushed.Add(flushInterval))
		flushed = time.Now()
		if reading.Err() == nil {
			err = l.flush(writing, queue, false)
		}
	}
	stopReading()
	queue.Close()
	stopped := <-readErr
	if err == nil {
		err = l.flush(writing, queue, true)
	}
	if err != nil {
		return err
	}
	return stopped
}

func (l *loader) decode(ctx context.Context, record stream.Record, queue *batching.Queue[*load]) error {
	batch, flaw := decode(record)
	if errors.Is(flaw, schema.ErrNewerFormat) {
		return fault.UpgradeNeeded.Haltf("upgrade this sink", "partition %d, offset %d: %v", record.Partition, record.Offset, flaw)
	}
	if err := l.sites.pass(ctx, batch.Mark); err != nil {
		return err
	}
	return queue.Add(batch.Footprint()+len(record.Value), func(pending **load) {
		into := *pending
		if flaw != nil {
			into.letters = append(into.letters, archive.DeadLetter{
				ID:  fmt.Sprintf("%s/%d/%d", l.streamID, record.Partition, record.Offset),
				Key: string(record.Key), Value: bytes.Clone(record.Value), Error: flaw.Error(),
			})
		}
		read := into.partitions[record.Partition]
		if read == nil {
			read = new(partitionRead)
			into.partitions[record.Partition] = read
		}
		read.next = stream.Position{Offset: record.Offset + 1, LeaderEpoch: record.LeaderEpoch}
		read.note(batch)
		into.piece.Append(batch)
		into.records++
		into.rows += batch.Rows()
	})
}

// decode returns the events that can be stored, and why others cannot.
func decode(record stream.Record) (batch *schema.Batch, flaw error) {
	batch, err := record.Decode()
	if err != nil {
		return new(schema.Batch), err
	}
	_, flaw = batch.TakeInvalid()
	return batch, flaw
}

// flush stores what is queued as one insert, and in a backlog what follows it.
func (l *loader) flush(ctx context.Context, queue *batching.Queue[*load], last bool) error {
	writer := l.archive.NewWriter(ctx)
	defer writer.Close()
	var done *load
	for began := time.Now(); done == nil; {
		more := !last && queue.Bytes() >= pieceBytes && !writer.Full() && time.Since(began) < backlogInterval
		var piece *schema.Batch
		var letters []archive.DeadLetter
		queue.Take(func(pending **load) {
			taken := *pending
			piece, letters = taken.piece, taken.letters
			taken.piece, taken.letters = piece.Successor(), nil
			if !more {
				done, *pending = taken, newLoad()
			}
		})
		if err := addDeadLetters(ctx, l.archive, letters); err != nil {
			return err
		}
		if err := writer.Add(piece); err != nil {
			return err
		}
		if more {
			queue.WaitFull(ctx, time.Now().Add(backlogLull))
		}
	}
	if err := writer.Commit(); err != nil {
		return err
	}
	return l.stored(ctx, done, last)
}

func addDeadLetters(ctx context.Context, a *archive.Archive, letters []archive.DeadLetter) error {
	if err := a.AddDeadLetters(ctx, letters); err != nil {
		return err
	}
	if len(letters) > 0 {
		zerolog.Ctx(ctx).Error().Int("records", len(letters)).Str("first", letters[0].ID).Str("error", letters[0].Error).
			Msg("records that cannot be stored were kept as dead letters: see `wfarchive dlq list`")
	}
	return nil
}

// siteGate keeps another site's events out of an archive. Ingest opens every
// session with a mark, so the gate sees a site before any of its events.
type siteGate struct {
	archive *archive.Archive
	// recognise, if set, must also pass a site that is new to the archive.
	recognise func(context.Context, *schema.Mark) error
	// passed is the last mark that was checked.
	passed *schema.Mark
}

// openSiteGate checks a stream as it stands, which vouches for all earlier marks in it.
// It comes before the ledgers are exchanged.
func openSiteGate(ctx context.Context, into *archive.Archive, from stream.Reader, recognise func(context.Context, *schema.Mark) error) (*siteGate, error) {
	last, err := from.LastMark(ctx)
	if err != nil {
		return nil, err
	}
	gate := &siteGate{archive: into, recognise: recognise}
	return gate, gate.pass(ctx, last)
}

func (g *siteGate) pass(ctx context.Context, mark *schema.Mark) error {
	site, last := mark.GetSite(), g.passed.GetSite()
	if site == nil || mark.Version <= g.passed.GetVersion() || site.Id == last.GetId() && site.SamePlace(last) {
		return nil
	}
	known, err := g.archive.KnowsSite(ctx, site)
	if err == nil && !known && g.recognise != nil {
		err = g.recognise(ctx, mark)
	}
	if err != nil {
		return err
	}
	if err := g.archive.CheckSite(ctx, site); err != nil {
		return err
	}
	if err := g.archive.AdoptSite(ctx, site); err != nil {
		return err
	}
	g.passed = mark
	return nil
}
