package watch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/stage"
)

// A body is stamped with stored_at before it is visible. So each second of
// arrivals is read twice: at once, and again when no insert can still be under way.
const (
	scanInterval = 2 * time.Second
	// usualDelay covers nearly all inserts, and longestDelay is twice their time limit. Both are in seconds.
	usualDelay   = 3
	longestDelay = 120
	// rereadInterval spaces the second readings, each of which saves the position.
	rereadInterval = 30

	stateKey = "watch_words"
	// offKey holds something while the active sink has no list.
	offKey         = "watch_words_off"
	flagsPerInsert = 50_000
	wordsPerDelete = 100
)

// position is in ClickHouse's Unix seconds.
type position struct {
	// For is a digest of the list and of the archive's id. A restored archive
	// has another id, and its flags may be older than its position.
	For string `json:"for"`
	// Judged is the time before which every arrival is judged.
	Judged int64 `json:"settled"`
}

type watcher struct {
	store *archive.Archive
	list  *List
	position
	// glanced is the time before which arrivals have had their first reading.
	glanced int64
}

// Job flags messages. It only reads what the sink has written, so it cannot
// delay the archive. With no list, it only leaves word of that for SettingJob.
func Job(store *archive.Archive, list *List) stage.Job {
	job := stage.Job{Name: "watch_words", Every: scanInterval, Harm: "new messages wait to be flagged", Run: (&watcher{store: store, list: list}).step}
	if list == nil {
		job.Every = time.Hour
		job.Run = func(ctx context.Context) error { return noteOff(ctx, store, "off") }
	}
	return job
}

func noteOff(ctx context.Context, store *archive.Archive, value string) error {
	noted, err := store.State(ctx, offKey)
	if err != nil || string(noted) == value {
		return err
	}
	return store.SetState(ctx, offKey, []byte(value))
}

// SettingJob is for a node that has a list. It fails while the active sink, which alone reads one, has none.
func SettingJob(store *archive.Archive) stage.Job {
	return stage.Job{Name: "check_watch_words", Every: 10 * time.Second, Harm: "no message is flagged", Run: func(ctx context.Context) error {
		off, err := store.State(ctx, offKey)
		if len(off) > 0 {
			return errors.New("the active sink has no watch_words: give that setting to every sink")
		}
		return err
	}}
}

func (w *watcher) step(ctx context.Context) error {
	if w.For == "" {
		if err := w.resume(ctx); err != nil {
			return err
		}
	}
	now, err := clickhouse.One[int64](ctx, w.store, "SELECT toInt64(now())")
	if err != nil {
		return err
	}
	if judged := now - longestDelay; judged >= w.Judged+rereadInterval {
		if err := w.scan(ctx, w.Judged, judged); err != nil {
			return err
		}
		if err := w.store.SaveState(ctx, stateKey, position{w.For, judged}); err != nil {
			return err
		}
		w.Judged = judged
	}
	if err := w.scan(ctx, max(w.glanced, w.Judged), now+1); err != nil {
		return err
	}
	w.glanced = now - usualDelay
	return nil
}

// resume goes on from the saved position, or from the beginning if the list has changed.
func (w *watcher) resume(ctx context.Context) error {
	if err := noteOff(ctx, w.store, ""); err != nil {
		return err
	}
	id, err := w.store.ID(ctx)
	if err != nil {
		return err
	}
	state, err := w.store.State(ctx, stateKey)
	if err != nil {
		return err
	}
	fresh := position{For: fmt.Sprintf("%x", sha256.Sum256([]byte(id+"\n"+strings.Join(w.list.words, "\n"))))}
	if saved := (position{}); json.Unmarshal(state, &saved) == nil && saved.For == fresh.For {
		w.position = saved
		return nil
	}
	zerolog.Ctx(ctx).Info().Int("words", len(w.list.words)).Msg("the watch words are new; looking through the whole archive")
	if err := w.dropUnlisted(ctx); err != nil {
		return err
	}
	// Saved at once: the old position no longer describes the flags, even if the old list comes back.
	if err := w.store.SaveState(ctx, stateKey, fresh); err != nil {
		return err
	}
	w.position = fresh
	return nil
}

func (w *watcher) dropUnlisted(ctx context.Context) error {
	flagged, err := clickhouse.Collect(ctx, w.store, clickhouse.Value[string], "SELECT DISTINCT word FROM watch_flags")
	if err != nil {
		return err
	}
	unlisted := slices.DeleteFunc(flagged, func(word string) bool { return w.list.starts[word] })
	for words := range slices.Chunk(unlisted, wordsPerDelete) {
		if err := w.store.Mutate(ctx, "watch_flags", "DELETE WHERE word IN "+clickhouse.List(words, clickhouse.Text)); err != nil {
			return err
		}
	}
	return nil
}

type flag struct {
	conv uint64
	mid  int64
	word string
}

// scan flags what arrived from one time up to another. Flagging twice is harmless.
func (w *watcher) scan(ctx context.Context, from, until int64) error {
	var flags []flag
	save := func() error {
		defer func() { flags = flags[:0] }()
		return clickhouse.Insert(ctx, w.store, "watch_flags", flags,
			clickhouse.Col("mid", func(f flag) int64 { return f.mid }),
			clickhouse.Col("conv", func(f flag) uint64 { return f.conv }),
			clickhouse.Col("word", func(f flag) string { return f.word }))
	}
	read := 0
	err := w.store.Each(ctx, func(row clickhouse.Rows) error {
		var f flag
		var text string
		if err := row.Scan(&f.conv, &f.mid, &text); err != nil {
			return err
		}
		for _, word := range w.list.in(text) {
			f.word = strings.Clone(word)
			flags = append(flags, f)
		}
		read++
		if read%10_000_000 == 0 {
			zerolog.Ctx(ctx).Info().Int("messages", read).Msg("still looking for watch words")
		}
		if len(flags) < flagsPerInsert {
			return nil
		}
		return save()
	}, `SELECT conv, mid, folded_key FROM bodies
		WHERE stored_at >= toDateTime(?) AND stored_at < toDateTime(?) AND deleted_at = 0 SETTINGS max_threads = 1`, from, until)
	if err != nil {
		return err
	}
	return save()
}
