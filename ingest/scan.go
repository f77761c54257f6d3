package ingest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"wfarchive/schema"
)

const (
	// chunkBytes is what a chunk should hold; it may hold twice that.
	chunkBytes = 16 << 20
	// A range of one millisecond is read whole, however large the broadcast in it.
	narrowest = 1 << 21
	// roughRowBytes is the usual Footprint of a row.
	roughRowBytes = 250
	maxGrowth     = 8
	// Estimates of rows are often several times too low, and a chunk that is too large is read in vain.
	caution = 4
)

// Chunk is every row that the source holds in a range of mids. A message's
// body and timeline rows are in the same chunk, and have completed each other.
// Bodies are in mid order. Their Version ranks the duplicates of one mid from 0.
type Chunk struct {
	*schema.Batch
	Mids schema.MidRange
}

// Scan reads a source in chunks, oldest first, with no locks.
type Scan struct {
	Source Copier
	// Table is empty for all tables.
	Table string
	// Workers is how many chunks are read at once.
	Workers int
	// Rows, if set, is about how many there are, to size the first chunks by.
	Rows int64
	// ChunkBytes, if set, asks for smaller chunks than usual.
	ChunkBytes int
}

// Run visits chunks that cover mids from end to end, in order. The next chunks
// are read while one is visited.
func (s Scan) Run(ctx context.Context, mids schema.MidRange, visit func(Chunk) error) error {
	// Later mids are read as one last chunk, or live writes would never let the scan end.
	present := min(schema.FirstMid(time.Now()), mids.To)
	target := min(cmp.Or(s.ChunkBytes, chunkBytes), chunkBytes)
	var ahead readings
	defer ahead.abandon()
	width, seek := int64(0), true
	// The next chunk begins at from, and the next read at start.
	for from, start := mids.From, mids.From; from < mids.To; {
		if seek && len(ahead) == 0 {
			next, found, err := s.Source.NextMid(ctx, s.tables(), schema.MidRange{From: from, To: mids.To})
			if err != nil {
				return err
			}
			if !found {
				return visit(Chunk{Batch: new(schema.Batch), Mids: schema.MidRange{From: from, To: mids.To}})
			}
			start, seek = next, false
		}
		if width == 0 {
			// Every read opens every table, so few large chunks beat many small ones.
			width = scaled(present-max(start, 0), float64(target)/float64(max(s.Rows*roughRowBytes*caution, int64(target))))
		}
		for !seek && len(ahead) < max(s.Workers, 1) && start < mids.To {
			to := min(addClamped(start, width), present)
			if start >= present {
				to = mids.To
			}
			ahead = append(ahead, s.read(ctx, schema.MidRange{From: start, To: to}, width, 2*target))
			start = to
		}
		r := ahead.take()
		if errors.Is(r.err, ErrTooLarge) {
			ahead.abandon()
			start, seek = r.mids.From, false
			if start < present {
				width = scaled(r.width, 1.0/maxGrowth)
			} else {
				// The last chunk has outgrown its limit, so the present moves on.
				present = min(max(schema.FirstMid(time.Now()), addClamped(start, width)), mids.To)
			}
			continue
		}
		if r.err != nil {
			return r.err
		}
		size := r.batch.Footprint()
		if err := visit(Chunk{Batch: r.batch, Mids: schema.MidRange{From: from, To: r.mids.To}}); err != nil {
			return err
		}
		from, seek = r.mids.To, size == 0
		width = scaled(r.width, min(float64(target)/float64(max(size, 1)), maxGrowth))
	}
	return nil
}

func scaled(width int64, scale float64) int64 {
	return int64(min(max(float64(width)*scale+narrowest/2, narrowest), math.MaxInt64/4))
}

func (s Scan) tables() []string {
	if s.Table == "" {
		return nil
	}
	return []string{s.Table}
}

func addClamped(mid, width int64) int64 { return min(mid, math.MaxInt64-width) + width }

// reading is one range being read in the background.
type reading struct {
	mids schema.MidRange
	// width is what the range was planned with, before it was cut or extended at the present.
	width  int64
	cancel context.CancelFunc
	done   chan struct{}
	batch  *schema.Batch
	err    error
}

func (s Scan) read(ctx context.Context, mids schema.MidRange, width int64, maxBytes int) *reading {
	if mids.To <= addClamped(mids.From, narrowest) {
		maxBytes = math.MaxInt
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &reading{mids: mids, width: width, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		defer cancel()
		if r.batch, r.err = s.Source.Read(ctx, s.tables(), mids, maxBytes); r.err == nil {
			rankDuplicates(r.batch.Bodies)
			r.batch.Resolve()
		}
	}()
	return r
}

// readings are in mid order.
type readings []*reading

// take waits for the first to end.
func (q *readings) take() *reading {
	first := (*q)[0]
	*q = slices.Delete(*q, 0, 1)
	<-first.done
	return first
}

func (q *readings) abandon() {
	for _, r := range *q {
		r.cancel()
	}
	for len(*q) > 0 {
		q.take()
	}
}

func rankDuplicates(bodies []*schema.Body) {
	slices.SortFunc(bodies, func(a, b *schema.Body) int {
		return cmp.Or(cmp.Compare(a.Mid, b.Mid), cmp.Compare(a.Version, b.Version))
	})
	for len(bodies) > 0 {
		count := 1
		for count < len(bodies) && bodies[count].Mid == bodies[0].Mid {
			count++
		}
		// Streamed text can leave more duplicates than a copy has versions. The
		// earliest then share the lowest, and the latest still wins.
		excess := max(count-schema.CopyVersions, 0)
		for i, body := range bodies[:count] {
			body.Version = uint64(max(i-excess, 0))
		}
		bodies = bodies[count:]
	}
}
