// Package watch flags archived messages that hold a word from a list, and tells a webhook of them.
package watch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/archive"
	"wfarchive/internal/arrival"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/match"
	"wfarchive/internal/stage"
	"wfarchive/schema"
)

const (
	// offKey holds something while the active sink has no list.
	offKey           = "watch_words_off"
	hitsPerInsert    = 20_000
	wordsPerDelete   = 100
	progressInterval = 30 * time.Second
)

// Settings are all nil if no word is watched.
type Settings struct {
	Words   *File
	Webhook *Webhook
}

// Jobs are the active sink's. They only read what it has written, so they cannot
// delay the archive. With no file, they only leave word of that.
func Jobs(store *archive.Archive, s Settings) []stage.Job {
	jobs := []stage.Job{
		{Name: "watch_words", Every: arrival.Interval, Harm: "new messages wait to be flagged", Run: newWatcher(store, s.Words).step},
		{Name: "watch_webhook", Every: arrival.Interval, Harm: "news of flagged messages waits", Run: newNotifier(store, s).step},
	}
	if s.Words == nil {
		jobs[0].Every = time.Hour
		jobs[0].Run = func(ctx context.Context) error {
			return errors.Join(noteOff(ctx, store, "off"), store.SetWatchedWords(ctx, nil))
		}
	}
	if s.Webhook == nil {
		return jobs[:1]
	}
	return jobs
}

func noteOff(ctx context.Context, store *archive.Archive, value string) error {
	noted, err := store.State(ctx, offKey)
	if err != nil || string(noted) == value {
		return err
	}
	return store.SetState(ctx, offKey, []byte(value))
}

// SettingJob is for a node that has a list. It fails while the active sink, which alone uses one, has none.
func SettingJob(store *archive.Archive) stage.Job {
	return stage.Job{Name: "check_watch_words", Every: 10 * time.Second, Harm: "no message is flagged", Run: func(ctx context.Context) error {
		off, err := store.State(ctx, offKey)
		if len(off) > 0 {
			return errors.New("the active sink has no watch_words: give that setting to every sink")
		}
		return err
	}}
}

type watcher struct {
	store    *archive.Archive
	file     *File
	follower arrival.Follower
	// list is the one in force, and purpose stands for it.
	list    *match.List
	purpose string
	logged  time.Time
}

func newWatcher(store *archive.Archive, file *File) *watcher {
	w := &watcher{store: store, file: file}
	w.follower = arrival.Follower{Archive: store, Key: "watch_words", Restart: w.dropUnlisted, Read: func(ctx context.Context, condition string) error {
		return scan(ctx, store, w.list, condition, func(hits []hit) error { return saveFlags(ctx, store, hits) })
	}}
	return w
}

func (w *watcher) step(ctx context.Context) error {
	list := w.file.list.Load()
	if list == nil {
		return nil
	}
	if list != w.list {
		if err := errors.Join(noteOff(ctx, w.store, ""), w.store.SetWatchedWords(ctx, list.Words())); err != nil {
			return err
		}
		// The first release read only the searchable key, so its position must not pass for one of ours.
		w.list, w.purpose = list, "all text\n"+strings.Join(list.Words(), "\n")
	}
	err := w.follower.Step(ctx, w.purpose)
	if left := w.follower.HistoryLeft(); left > 0 && time.Since(w.logged) >= progressInterval {
		w.logged = time.Now()
		zerolog.Ctx(ctx).Info().Int("percent_left", int(100*left)).Msg("still looking for watch words in the archive's history")
	}
	return err
}

func (w *watcher) dropUnlisted(ctx context.Context) error {
	zerolog.Ctx(ctx).Info().Int("words", len(w.list.Words())).Msg("the watch words are new; looking through the whole archive")
	flagged, err := clickhouse.Collect(ctx, w.store, clickhouse.Value[string], "SELECT DISTINCT word FROM watch_flags")
	if err != nil {
		return err
	}
	for words := range slices.Chunk(slices.DeleteFunc(flagged, w.list.Has), wordsPerDelete) {
		if err := w.store.Mutate(ctx, "watch_flags", "DELETE WHERE word IN "+clickhouse.List(words, clickhouse.Text)); err != nil {
			return err
		}
	}
	return nil
}

// hit is a version that holds some watch words. Its body has no content.
type hit struct {
	body  *schema.Body
	conv  uint64
	words []string
}

// scan gives, in batches, the hits among the bodies that meet a condition.
func scan(ctx context.Context, store *archive.Archive, list *match.List, condition string, visit func([]hit) error) error {
	var hits []hit
	err := store.Each(ctx, func(row clickhouse.Rows) (err error) {
		var h hit
		if h.body, err = archive.ScanBody(row, &h.conv); err != nil {
			return err
		}
		if h.words = list.In(archive.SearchText(h.body)); len(h.words) == 0 {
			return nil
		}
		h.body.Data, h.body.SearchableKey = nil, ""
		if hits = append(hits, h); len(hits) < hitsPerInsert {
			return nil
		}
		defer func() { hits = nil }()
		return visit(hits)
	}, "SELECT "+archive.TextFields+", conv FROM bodies WHERE ("+condition+") AND deleted_at = 0 SETTINGS max_threads = 1, max_block_size = 2048")
	if err != nil || hits == nil {
		return err
	}
	return visit(hits)
}

// saveFlags is harmless to repeat.
func saveFlags(ctx context.Context, store *archive.Archive, hits []hit) error {
	type flag struct {
		hit
		word string
	}
	var flags []flag
	for _, h := range hits {
		for _, word := range h.words {
			flags = append(flags, flag{h, word})
		}
	}
	return clickhouse.Insert(ctx, store, "watch_flags", flags,
		clickhouse.Col("mid", func(f flag) int64 { return f.body.Mid }),
		clickhouse.Col("conv", func(f flag) uint64 { return f.conv }),
		clickhouse.Col("word", func(f flag) string { return f.word }))
}
