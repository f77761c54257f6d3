package purge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"wfarchive/internal/archive"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
)

const (
	recordKey = "last_purge"
	// A running purge saves its record this often, and one that has been silent for long was killed.
	saveInterval = 10 * time.Second
	maxSilence   = 6 * saveInterval
)

// State is how a purge stands.
type State string

// The states. A purge that is stopped or interrupted goes on when it is run again.
const (
	Running     State = "running"
	Done        State = "done"
	Stopped     State = "stopped"
	Interrupted State = "interrupted"
)

// Record is the last purge, as every process can read it. It has no State if there was none.
type Record struct {
	State   State     `json:"state"`
	Before  time.Time `json:"before"`
	Began   time.Time `json:"began"`
	Updated time.Time `json:"updated"`
	// Step is the latest news of a running purge, and Error why one stopped.
	Step  progress.Event `json:"step,omitzero"`
	Error string         `json:"error,omitempty"`
	// Rows have left the source. Spared are old rows that stay, because they were written after the verify began.
	Rows   int64 `json:"rows"`
	Spared int64 `json:"sparedRows"`
	// The size of the message tables, by the server's estimate. BytesAfter is known when the purge is done.
	BytesBefore int64 `json:"bytesBefore"`
	BytesAfter  int64 `json:"bytesAfter,omitempty"`
	// Unshrunk has the tables that may have lost rows and not yet given their disk back, with the size that each should come to.
	Unshrunk map[string]int64 `json:"unshrunk,omitempty"`
}

// String is one line for an operator.
func (r Record) String() string {
	at := r.Updated.Local().Format(time.DateTime)
	switch r.State {
	case Running:
		return "running, " + cmp.Or(r.Step.Text, "just begun")
	case Done:
		return fmt.Sprintf("%s, %d rows, which left %s in the source", at, r.Rows, humanize.Bytes(uint64(r.BytesAfter)))
	case Stopped:
		return at + ", stopped: " + r.Error
	}
	return at + ", interrupted: run it again to go on"
}

// Last reads the record.
func Last(ctx context.Context, a *archive.Archive) (Record, error) {
	record, err := archive.LoadState[Record](ctx, a, recordKey)
	if record.State == Running && time.Since(record.Updated) > maxSilence {
		record.State = Interrupted
	}
	return record, err
}

// recorder keeps the record of the running purge.
type recorder struct {
	archive *archive.Archive
	mu      sync.Mutex
	record  Record
}

func (r *recorder) change(change func(*Record)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.record)
}

func (r *recorder) save(ctx context.Context) (saved Record, err error) {
	r.change(func(record *Record) {
		record.Updated = time.Now().UTC()
		saved = *record
		saved.Unshrunk = maps.Clone(record.Unshrunk)
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveInterval)
	defer cancel()
	return saved, r.archive.SaveState(ctx, recordKey, saved)
}

// keepSaving ignores errors: the purge's next step finds an archive that does not answer.
func (r *recorder) keepSaving(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var saving sync.WaitGroup
	saving.Go(func() {
		for stage.Sleep(ctx, saveInterval) {
			_, _ = r.save(ctx)
		}
	})
	return func() {
		cancel()
		saving.Wait()
	}
}
