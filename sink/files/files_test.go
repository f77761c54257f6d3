package files

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/removal"
	"wfarchive/internal/dev/sim/mediastore"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media"
	"wfarchive/internal/media/fetch"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// site runs the jobs by turns, so that each case knows what has happened.
type site struct {
	*media.Library
	t    *testing.T
	dir  string
	jobs []stage.Job
	sent int
}

func (s *site) newTerm(from ...string) {
	var err error
	s.From, err = fetch.ParsePrefixes(from)
	require.NoError(s.t, err)
	s.jobs = Jobs(s.Library, fetch.Limits{})
}

func (s *site) send(sender string, daysAgo int, payload *wildfire.MessageContent) int64 {
	s.sent++
	data, err := payload.MarshalVT()
	require.NoError(s.t, err)
	body := &schema.Body{
		Mid:     wildfiretest.NewMid(time.Now().AddDate(0, 0, -daysAgo).Add(-time.Duration(s.sent)*time.Second), 1, 1),
		Version: uint64(s.sent), Sender: sender, ConvType: wildfire.Group, ConvTarget: "team", Data: data,
	}
	body.Normalize()
	require.NoError(s.t, s.Archive.Write(s.t.Context(), &schema.Batch{Bodies: []*schema.Body{body}}))
	return body.Mid
}

func picture(url string) *wildfire.MessageContent {
	return &wildfire.MessageContent{Type: 3, RemoteMediaUrl: url}
}

func (s *site) turn() (err error) {
	for _, job := range s.jobs {
		err = errors.Join(err, job.Run(s.t.Context()))
	}
	return err
}

func (s *site) await(want media.Counts) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		require.NoError(s.t, s.turn())
		summary, err := media.LastSummary(s.t.Context(), s.Archive)
		require.NoError(s.t, err)
		if summary.Counts == want || time.Now().After(deadline) {
			require.Equal(s.t, want, summary.Counts)
			return
		}
	}
}

func (s *site) record(mid int64) media.Record {
	records, err := media.Of(s.t.Context(), s.Archive, []int64{mid})
	require.NoError(s.t, err)
	require.Len(s.t, records[mid], 1)
	return records[mid][0]
}

func (s *site) stored(folder string) []string {
	names, err := filepath.Glob(filepath.Join(s.dir, folder, "*", "*"))
	require.NoError(s.t, err)
	return names
}

func (s *site) remove(act ledger.Action, request ledger.Request) {
	ctx := s.t.Context()
	request.Yes = true
	_, err := act(ledger.Service{Archive: s.Archive}, ctx, request)
	require.NoError(s.t, err)
	policy, err := s.Archive.Policy(ctx)
	require.NoError(s.t, err)
	_, err = removal.Run(ctx, s.Archive, removal.Pass{Removals: policy.At(time.Now()), Complete: func(context.Context) (bool, error) { return true, nil }})
	require.NoError(s.t, err)
}

func TestFilesAreCopiedRetriedAndRemoved(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, err := migrate.Open(ctx, testenv.ClickHouse(t))
	require.NoError(t, err)
	defer a.Close()
	from, err := mediastore.Start()
	require.NoError(t, err)
	defer from.Close()
	other, err := mediastore.Start()
	require.NoError(t, err)
	defer other.Close()
	s := &site{t: t, dir: t.TempDir()}
	s.Library = &media.Library{Archive: a, Store: store.InFolder(s.dir)}
	upload := func(name string, seed uint64) string {
		return from.Upload(mediastore.Image, name, mediastore.Picture(seed))
	}

	first, dropped := upload("a.png", 1), upload("dropped.png", 2)
	from.Drop(dropped)
	old := s.send("ann", 400, picture(first))
	s.send("bob", 0, picture(upload("same.png", 1)))
	s.send("ann", 0, picture(dropped))
	s.send("ann", 0, picture(other.Upload(mediastore.Image, "b.png", mediastore.Picture(3))))
	list, _ := json.Marshal(map[string]any{"ms": []any{map[string]any{"ctype": 3, "mru": upload("listed.png", 4)}}})
	s.send("ann", 0, &wildfire.MessageContent{Type: 11, RemoteMediaUrl: from.Upload(mediastore.File, "list", list)})
	s.newTerm(from.Prefix())
	survey, err := s.Survey(ctx, schema.AllMids)
	require.NoError(t, err)
	require.Equal(t, media.Counts{Waiting: 4, Outside: 1}, survey.Counts, "a survey needs no sink")
	require.False(t, survey.Settled())
	require.Equal(t, []media.Prefix{{URL: other.Prefix(), Files: 1}}, survey.Uncovered)

	s.await(media.Counts{Kept: 4, Gone: 1, Outside: 1})
	require.Len(t, s.stored("sha256"), 3, "the same bytes are stored once")
	require.Zero(t, other.Requests.Load())
	survey, err = (&media.Library{Archive: a}).Survey(ctx, schema.AllMids)
	require.NoError(t, err)
	require.Equal(t, media.Counts{Kept: 4, Gone: 1, Outside: 1}, survey.Counts)
	require.True(t, survey.Settled())

	t.Log("An outage is retried.")
	from.Down.Store(true)
	late := s.send("cy", 0, picture(upload("late.png", 5)))
	s.await(media.Counts{Kept: 4, Waiting: 1, Gone: 1, Outside: 1})
	require.NoError(t, s.turn())
	require.NotEmpty(t, s.record(late).Reason)
	from.Down.Store(false)
	s.await(media.Counts{Kept: 5, Gone: 1, Outside: 1})

	t.Log("Naming the URL of a kept file gives nothing once the media store has dropped it.")
	from.Drop(first)
	s.send("cy", 0, picture(first))
	s.await(media.Counts{Kept: 5, Gone: 2, Outside: 1})

	t.Log("A rebuilt table finds its files again, and a new prefix reaches history.")
	require.NoError(t, a.ExecAll(ctx, "TRUNCATE TABLE message_files"))
	require.NoError(t, a.SetState(ctx, "find_files", nil))
	s.newTerm(from.Prefix())
	s.await(media.Counts{Kept: 5, Gone: 2, Outside: 1})
	s.newTerm(from.Prefix(), other.Prefix())
	s.await(media.Counts{Kept: 6, Gone: 2})

	t.Log("A body that is lost for no lawful reason keeps its file.")
	lost := s.record(late).File
	require.NoError(t, a.Mutate(ctx, "bodies", "DELETE WHERE mid = ?", late))

	t.Log("Retention leaves a file that a younger message has.")
	shared := s.record(old).File
	s.remove(ledger.Service.SetRetention, ledger.Request{Period: "1y"})
	s.await(media.Counts{Kept: 5, Gone: 2})
	require.NoError(t, s.Store.Check(ctx, shared))

	t.Log("An archive removes nothing from another's store until it adopts it.")
	label, err := s.Store.Label(ctx)
	require.NoError(t, err)
	label.Owner = "another"
	require.NoError(t, s.Store.SetLabel(ctx, label))
	s.remove(ledger.Service.Erase, ledger.Request{User: "bob"})
	require.ErrorContains(t, s.turn(), "files adopt")
	require.NoError(t, s.Store.Check(ctx, shared))
	done, err := removal.AwaitFiles(ctx, a, 0)
	require.NoError(t, err)
	require.False(t, done)
	require.NoError(t, s.Store.Check(ctx, lost))
	require.NoError(t, s.Store.Remove(ctx, lost.SHA256))
	lacking, err := s.Adopt(ctx, func(progress.Event) {})
	require.NoError(t, err)
	require.Equal(t, 1, lacking)
	s.await(media.Counts{Kept: 4, Gone: 2})
	require.ErrorIs(t, s.Store.Check(ctx, shared), fs.ErrNotExist)
	require.NoError(t, s.Store.Check(ctx, lost))

	t.Log("An erasure reaches the files in a forward's list, with media_from unset.")
	s.newTerm()
	s.remove(ledger.Service.Erase, ledger.Request{User: "ann"})
	s.await(media.Counts{Kept: 1, Gone: 1})
	require.Len(t, s.stored("sha256"), 1)
	require.Len(t, s.stored("pointers"), 1)

	t.Log("The empty mount point of a missing disk is not taken for a new store.")
	require.NoError(t, os.RemoveAll(s.dir))
	s.send("cy", 0, picture(upload("new.png", 6)))
	s.newTerm(from.Prefix())
	require.ErrorContains(t, s.turn(), "does not hold this archive's files")
	require.NoDirExists(t, s.dir)
}

func TestEveryFailureEndsOrIsRetried(t *testing.T) {
	for kind, want := range map[fetch.Kind]media.State{fetch.Gone: media.Gone, fetch.Refused: media.Refused} {
		record := media.Record{State: media.Waiting, Due: 1}
		for range len(secondChances) + 1 {
			require.NotZero(t, record.Due)
			record = after(record, &fetch.Error{Kind: kind})
		}
		require.Equal(t, want, record.State)
		require.Zero(t, record.Due)
	}
	record := media.Record{State: media.Waiting}
	for range 3 * usualTries {
		record = after(record, &fetch.Error{Kind: fetch.Outage})
		require.GreaterOrEqual(t, record.Due, time.Now().Unix(), "no outage is given up on")
	}
}

func TestAStoreThatIsDownIsOnlyProbed(t *testing.T) {
	o, tried := newOutages(), 0
	for range 100 {
		if o.mayTry("down") {
			tried++
			o.note("down", &fetch.Error{Reason: "connection refused"})
		}
	}
	require.Less(t, tried, 2*outagesInARow)
	require.True(t, o.mayTry("up"))
	require.Empty(t, o.lasting())
	o.of["down"].since = time.Now().Add(-2 * lastingOutage)
	require.Equal(t, "down: connection refused", o.lasting())
	o.note("down", &fetch.Error{Kind: fetch.Gone})
	require.True(t, o.mayTry("down"))
	require.Empty(t, o.lasting())
}
