package recovery

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/disk"
	"wfarchive/internal/engine"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/internal/serverurl"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/kafka"
	"wfarchive/schema"
)

var everyStep = flag.Bool("every-step", false, "cut a backup short at each of its steps, and not only at a few")

func quiet(progress.Event) {}

// fixture is an archive with a place for its backups.
type fixture struct {
	*Keeper
	t       *testing.T
	version uint64
}

func newFixture(t *testing.T, archiveURL, placeURL string) *fixture {
	t.Helper()
	a, err := migrate.Open(t.Context(), archiveURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	place, err := OpenPlace(placeURL)
	require.NoError(t, err)
	return &fixture{t: t, Keeper: &Keeper{Archive: a, Place: place, Keeps: 14 * day, Files: store.InFolder(t.TempDir())}}
}

// chat makes messages from one user to another, sent in a year.
func (f *fixture) chat(from, to string, year, count int) *schema.Batch {
	batch, target := new(schema.Batch), min(from, to)+"|"+max(from, to)
	for range count {
		f.version++
		mid := schema.FirstMid(time.Date(year, time.June, 1, 0, 0, int(f.version), 0, time.UTC))
		text := fmt.Sprintf("%s says %x", from, rand.New(rand.NewPCG(f.version, 0)).Uint64())
		batch.Bodies = append(batch.Bodies, &schema.Body{Mid: mid, Version: f.version, Sender: from, ConvTarget: target, ContentType: 1, Data: []byte(text), SearchableKey: text})
		for user, peer := range map[string]string{from: to, to: from} {
			batch.Deliveries = append(batch.Deliveries, &schema.Delivery{Mid: mid, Version: f.version, User: user, ConvTarget: target, ShownTarget: peer})
		}
	}
	return batch
}

func (f *fixture) write(batch *schema.Batch) *schema.Batch {
	f.t.Helper()
	require.NoError(f.t, f.Archive.Write(f.t.Context(), batch.CloneVT()))
	return batch
}

func (f *fixture) take() Backup {
	f.t.Helper()
	taken, err := f.Take(f.t.Context(), quiet)
	require.NoError(f.t, err)
	return taken
}

func (f *fixture) exec(statements ...string) {
	f.t.Helper()
	require.NoError(f.t, f.Archive.ExecAll(f.t.Context(), statements...))
}

func (f *fixture) text(query string) string {
	f.t.Helper()
	value, err := clickhouse.One[string](f.t.Context(), f.Archive, "SELECT toString(assumeNotNull(("+query+")))")
	require.NoError(f.t, err, query)
	return value
}

// contents sums up all the messages.
func (f *fixture) contents() string {
	f.t.Helper()
	const sum = "SELECT concat(toString(count()), ' rows, ', toString(sum(cityHash64(* EXCEPT '^stored_at$')))) FROM %s FINAL"
	return f.text(fmt.Sprintf(sum, "bodies")) + "; " + f.text(fmt.Sprintf(sum, "timelines"))
}

// decide records a decision as a process with backup_url does.
func (f *fixture) decide(decision *schema.Decision) {
	f.t.Helper()
	decision.At = time.Now().UnixMilli()
	require.NoError(f.t, f.Archive.Record(f.t.Context(), decision))
	f.CopyDecisions(f.t.Context(), decision)
}

func (f *fixture) erase(user string) {
	f.t.Helper()
	ctx := f.t.Context()
	f.decide(&schema.Decision{Id: "erase/" + user, Kind: schema.Decision_ERASE, User: user, Until: time.Now().UnixMilli()})
	policy, err := f.Archive.Policy(ctx)
	require.NoError(f.t, err)
	_, err = removal.Run(ctx, f.Archive, removal.Pass{Removals: policy.At(time.Now()), Complete: func(context.Context) (bool, error) { return true, nil }})
	require.NoError(f.t, err)
}

func (f *fixture) keepFile(mid int64, content string) store.File {
	f.t.Helper()
	ctx := f.t.Context()
	_, err := (&media.Library{Archive: f.Archive, Store: f.Files}).Prepare(ctx)
	require.NoError(f.t, err)
	spooled, err := f.Files.Spool(strings.NewReader(content))
	require.NoError(f.t, err)
	defer spooled.Discard()
	require.NoError(f.t, f.Files.Keep(ctx, spooled))
	record := media.Record{Ref: store.Ref{Mid: mid, Key: 1}, File: spooled.File}.Become(media.Kept, "")
	require.NoError(f.t, media.Save(ctx, f.Archive, []media.Record{record}))
	return spooled.File
}

// restored is a new archive from the newest backup.
func (f *fixture) restored() *fixture {
	f.t.Helper()
	ctx := f.t.Context()
	a, err := archive.Connect(testenv.ClickHouse(f.t))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = a.Close() })
	job := Job{Ledger: ledger.Service{Archive: a}, Audit: auditlog.Commands(a), Progress: quiet, Files: store.InFolder(f.t.TempDir())}
	require.NoError(f.t, job.Choose(ctx, f.Place, ""))
	require.NoError(f.t, job.Restore(ctx, LaterDecisions{}))
	return &fixture{t: f.t, Keeper: &Keeper{Archive: a, Place: f.Place, Keeps: f.Keeps, Files: job.Files}}
}

// age moves every backup's time back.
func (f *fixture) age(by time.Duration) {
	f.t.Helper()
	c, err := f.Place.catalog(f.t.Context())
	require.NoError(f.t, err)
	for _, e := range c.entries {
		e.Began = e.Began.Add(-by)
		require.NoError(f.t, f.Place.writeJSON(f.t.Context(), indexFolder+e.Name+".json", e))
	}
}

func TestBackupsInS3AreIncrementalRestoreAndRotate(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s3 := testenv.PrivateS3(t)
	bucket, err := serverurl.ParseBucket(s3.URL())
	require.NoError(t, err)
	server := testenv.PrivateClickHouse(t, engine.Options{Backups: bucket})
	f := newFixture(t, server.URL(), s3.URL())
	kept := f.keepFile(f.write(f.chat("ann", "ben", 2023, 3000)).Bodies[0].Mid, "ann's file")
	erased := f.keepFile(f.write(f.chat("eve", "ben", 2024, 10)).Bodies[0].Mid, "eve's file")
	full := f.take()
	require.Equal(t, int64(2), full.Files)

	covering, err := f.Cover(ctx, quiet)
	require.NoError(t, err)
	require.Equal(t, full.Name, covering.Name, "nothing has changed")
	f.write(f.chat("ann", "ben", 2025, 10))
	covering, err = f.Cover(ctx, quiet)
	require.NoError(t, err)
	require.Equal(t, full.Name, covering.Base)
	require.Less(t, covering.Bytes, full.Bytes/2)
	piece, err := f.Place.tablesOf(covering.Name).read(ctx, "shard-1/bodies/.backup")
	require.NoError(t, err)
	require.Contains(t, string(piece), full.Name)
	require.NotContains(t, string(piece), stack.Password)

	// Only the place has what follows.
	f.decide(&schema.Decision{Id: "hold", Kind: schema.Decision_HOLD, User: "cat"})
	require.NoError(t, auditlog.Record(ctx, f.Archive, auditlog.Entry{Actor: "not \xff UTF-8", Action: "search"}))
	require.NoError(t, (&copier{Keeper: f.Keeper}).step(ctx))
	require.NoError(t, f.CopyNow(ctx, "head", []byte("signed")))
	trial := f.restored()
	require.Equal(t, f.contents(), trial.contents())
	require.Equal(t, "['hold']", trial.text("SELECT groupArray(id) FROM ledger"))
	const searches = "SELECT groupArray((id, at, hex(actor))) FROM audit_log WHERE action = 'search'"
	require.Equal(t, f.text(searches), trial.text(searches))
	require.NoError(t, trial.Files.Check(ctx, kept))
	head, err := trial.Copied(ctx, "head")
	require.NoError(t, err)
	require.Equal(t, "signed", string(head))

	trial.decide(&schema.Decision{Id: "trial", Kind: schema.Decision_HOLD, User: "dan"})
	_, err = trial.Take(ctx, quiet)
	require.ErrorContains(t, err, "wfarchive promote")
	decisions, err := f.Place.names(ctx, decisionsFolder)
	require.NoError(t, err)
	require.Equal(t, []string{"hold.json"}, decisions, "a trial's decisions stay in it")

	f.erase("eve")
	require.NoError(t, f.Archive.Mutate(ctx, "message_files", "DELETE WHERE mid NOT IN (SELECT mid FROM bodies)"))
	f.age(fullInterval)
	second := f.take()
	require.Empty(t, second.Base)
	files := f.Place.Sub(filesFolder)
	require.NoError(t, files.Check(ctx, erased), "the earlier backups have it")
	f.age(f.Keeps + time.Hour)
	_, err = f.upkeep(ctx, quiet, func(context.Context, *turn) (bool, error) { return false, nil })
	require.NoError(t, err)
	c, err := f.Place.catalog(ctx)
	require.NoError(t, err)
	require.Len(t, c.entries, 1)
	require.True(t, c.entries[0].Good() && c.entries[0].Name == second.Name)
	require.Empty(t, c.abandoned)
	require.ErrorIs(t, files.Check(ctx, erased), fs.ErrNotExist)
	require.NoError(t, files.Check(ctx, kept))

	require.NoError(t, trial.TakeOver(ctx, quiet))
	require.Contains(t, trial.text("SELECT groupArray(id) FROM ledger"), "erase/eve")
	require.NoError(t, trial.CopyNow(ctx, "head", nil))
	require.ErrorContains(t, f.CopyNow(ctx, "head", nil), "another archive")

	// The engine does without the bucket.
	s3.Kill()
	require.NoError(t, server.Restart(ctx))
	brief, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	require.NoError(t, f.Archive.ExecAll(brief, "CREATE TABLE other AS bodies", "DROP TABLE other SYNC"))
	_, err = f.Archive.Space(brief)
	require.NoError(t, err)
}

func TestABackupThatIsCutShortHarmsNoOther(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "备份 'one'")
	f := newFixture(t, testenv.ClickHouse(t), "file://"+dir)
	f.keepFile(f.write(f.chat("ann", "ben", 2023, 100)).Bodies[0].Mid, "first file")
	good, want := f.take(), f.contents()
	f.keepFile(f.write(f.chat("ann", "ben", 2024, 100)).Bodies[0].Mid, "second file")

	stride := 11
	if *everyStep {
		stride = 1
	}
	cuts := 0
	for last, finished := 1, false; !finished; last += stride {
		ctx, cut := context.WithCancel(t.Context())
		steps := 0
		_, err := f.Take(ctx, func(event progress.Event) {
			if steps++; steps >= last && event.Step != "backup_wait" || event.Step == "backup_files" {
				finished = event.Step == "backup_files"
				cut()
			}
		})
		cut()
		require.Error(t, err)
		cuts++
		all, err := f.Place.Backups(t.Context())
		require.NoError(t, err)
		require.Equal(t, []Backup{good}, all, "cut at step %d", last)
	}
	t.Log(cuts, "cuts")

	// The backups can be moved, and an archive notices that they are gone.
	require.NoError(t, os.Rename(dir, dir+" moved"))
	_, err := f.Take(t.Context(), quiet)
	require.ErrorContains(t, err, "--start-over")
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.Rename(dir+" moved", dir))
	next := f.take()
	require.Equal(t, good.Name, next.Base)
	c, err := f.Place.catalog(t.Context())
	require.NoError(t, err)
	require.Empty(t, c.abandoned)

	require.NoError(t, os.RemoveAll(filepath.Join(dir, tablesFolder, next.Name, "shard-1", "timelines")))
	require.NoError(t, os.Rename(dir, dir+" moved"))
	f.Place = &Place{store.InFolder(dir + " moved")}
	rot(t, filepath.Join(f.Place.tablesOf(good.Name).String(), "shard-1", "message_files"))
	restored := f.restored()
	require.Equal(t, want, restored.contents(), "a broken backup is passed over")
	require.ErrorContains(t, disk.RefuseIfDamaged(t.Context(), restored.Archive), "message_files", "what has rotted in a backup is noticed")
}

// overKafka feeds the archive as a sink would.
func (f *fixture) overKafka() (feed func(*schema.Batch) *schema.Batch) {
	ctx := f.t.Context()
	topic, err := kafka.Connect(testenv.Kafka(f.t))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = topic.Close() })
	require.NoError(f.t, topic.Prepare(ctx))
	f.Stream = func(context.Context) (stream.Reader, error) { return topic, nil }
	return func(batch *schema.Batch) *schema.Batch {
		require.NoError(f.t, topic.Publish(ctx, batch.CloneVT()))
		f.write(batch)
		bounds, err := topic.Bounds(ctx)
		require.NoError(f.t, err)
		var positions []archive.Progress
		for i, end := range bounds.End {
			positions = append(positions, archive.Progress{Name: fmt.Sprint(i), StreamID: bounds.ID, Partition: int32(i), NextOffset: end})
		}
		require.NoError(f.t, f.Archive.SaveProgress(ctx, positions))
		return batch
	}
}

func (f *fixture) mendDamage() (left []disk.Damage) {
	f.t.Helper()
	left, err := f.MendDamage(f.t.Context(), func(event progress.Event) {
		if event.Note {
			f.t.Log(event.Text)
		}
	})
	require.NoError(f.t, err)
	found, err := disk.FindDamage(f.t.Context(), f.Archive)
	require.NoError(f.t, err)
	require.Len(f.t, found, len(left))
	return left
}

// rot changes a byte in the middle of each file of rows under a folder.
func rot(t *testing.T, dir string) {
	t.Helper()
	changed := 0
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Base(path) != "data.bin" {
			return err
		}
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		data[len(data)/2]++
		changed++
		return os.WriteFile(path, data, 0o600)
	}))
	require.Positive(t, changed)
}

func TestMendingBringsBackWhatIsMissingAndNothingRemoved(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	f := newFixture(t, testenv.ClickHouse(t), "file://"+dir)
	feed := f.overKafka()
	// The stream no longer has the oldest messages.
	old := f.write(f.chat("ann", "ben", 2023, 200))
	eves := f.write(f.chat("eve", "ben", 2023, 50))
	file, evesFile := f.keepFile(old.Bodies[0].Mid, "ann's file"), f.keepFile(eves.Bodies[0].Mid, "eve's file")
	feed(f.chat("cat", "ben", 2024, 50))
	f.take()
	recent := feed(f.chat("ann", "cat", 2024, 50))
	feed(f.chat("eve", "cat", 2024, 50))
	f.erase("eve")
	want := f.contents()

	t.Run("named rows", func(t *testing.T) {
		named, other := []int64{old.Bodies[7].Mid, recent.Bodies[7].Mid, eves.Bodies[7].Mid}, old.Bodies[8].Mid
		for _, table := range []string{"bodies", "timelines"} {
			require.NoError(t, f.Archive.Mutate(ctx, table, "DELETE WHERE mid IN ?", append(named, other)))
			_, err := f.Mend(ctx, Wanted{Table: table, Mids: named}, quiet)
			require.NoError(t, err)
			require.Equal(t, "2", f.text(fmt.Sprintf("SELECT uniqExact(mid) FROM %s WHERE has(%s, mid)", table, clickhouse.Array(append(named, other)))))
		}
		for table, rows := range map[string]int64{"bodies": 1, "timelines": 2} {
			mended, err := f.Mend(ctx, Wanted{Table: table, Range: schema.OnlyMid(other)}, quiet)
			require.NoError(t, err)
			require.Equal(t, rows, mended.Rows)
		}
		require.Equal(t, want, f.contents())

		f.exec("TRUNCATE TABLE message_files")
		_, err := f.Mend(ctx, Wanted{Table: "message_files", Mids: []int64{old.Bodies[0].Mid, eves.Bodies[0].Mid}}, quiet)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("[%d]", old.Bodies[0].Mid), f.text("SELECT groupArray(mid) FROM message_files"))
		for each, wanted := range map[store.File]bool{file: true, evesFile: false} {
			require.NoError(t, f.Files.Remove(ctx, each.SHA256))
			mended, err := f.MendFile(ctx, each)
			require.NoError(t, err)
			require.Equal(t, wanted, mended)
			require.Equal(t, wanted, f.Files.Check(ctx, each) == nil)
		}
	})

	t.Run("parts whose rows are back, but not provably all", func(t *testing.T) {
		// The rows that were mended above came by no stream.
		f.exec("ALTER TABLE bodies DETACH PARTITION 2024")
		require.NotEmpty(t, f.mendDamage())
		require.Equal(t, want, f.contents())
		_, err := f.Cover(ctx, quiet)
		require.ErrorIs(t, err, disk.ErrDamaged)
		f.exec("TRUNCATE TABLE audit_log")
	})

	t.Run("parts of every kind, past a backup that has rotted", func(t *testing.T) {
		require.Empty(t, f.mendDamage())
		f.age(fullInterval)
		rot(t, filepath.Join(dir, tablesFolder, f.take().Name, "shard-1", "bodies"))
		require.Eventually(t, func() bool {
			c := &copier{Keeper: f.Keeper}
			return c.step(ctx) == nil && c.parts != 0
		}, time.Minute, 200*time.Millisecond)
		rot(t, f.text("SELECT path FROM system.parts WHERE database = currentDatabase() AND table = 'ledger' AND active"))
		require.NoError(t, disk.SetAsideBroken(ctx, f.Archive, time.Time{}, func(string, ...any) {}))
		require.Equal(t, "0", f.text("SELECT count() FROM ledger"))
		f.exec("ALTER TABLE bodies DETACH PARTITION ALL", "ALTER TABLE timelines DETACH PARTITION ALL")
		_, err := f.Mend(ctx, Wanted{Table: "bodies"}, quiet)
		require.ErrorContains(t, err, "may say what was removed")
		f.exec("TRUNCATE TABLE audit_log")

		require.Empty(t, f.mendDamage())
		require.Equal(t, want, f.contents())
		require.Equal(t, "[]", f.text("SELECT groupArray((table, name)) FROM system.detached_parts WHERE database = currentDatabase()"))
	})
}
