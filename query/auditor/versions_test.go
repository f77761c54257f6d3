package auditor_test

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// edits gives a message's versions, whose texts start with "draft 1." and so on.
func edits(n, count, bytes int) (versions []*schema.Body, names []string) {
	for i := 1; i <= count; i++ {
		names = append(names, fmt.Sprint("draft ", i, "."))
		version := body(n, "g", names[i-1]+strings.Repeat("x", bytes))
		version.Version = uint64(i)
		versions = append(versions, version)
	}
	return versions, names
}

var draftName = regexp.MustCompile(`draft \d+\.`)

func TestAnAuditorsPageCostsWhatItShows(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	versions, _ := edits(1, 5000, 2000)
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: append(versions, body(2, "g", "thanks"))}))
	var read atomic.Uint64
	ctx := clickhouse.Context(t.Context(), clickhouse.WithProgress(func(p *clickhouse.Progress) { read.Add(p.Bytes) }))
	page, err := r.Search(ctx, auditor.Search{})
	require.NoError(t, err)
	require.Len(t, page.Messages, 2)
	edited := page.Messages[1]
	require.Equal(t, []any{"draft 5000.", true, 4999}, []any{draftName.FindString(edited.Text), edited.Edited, edited.Omitted})
	require.Less(t, read.Load(), uint64(5000*2000*2/4))
}

func TestAuditorsReachEveryVersion(t *testing.T) {
	t.Parallel()
	t.Run("server", func(t *testing.T) { checkEveryVersion(t, newReader(t)) })
	t.Run("cluster", func(t *testing.T) {
		checkEveryVersion(t, readerOf(t, testenv.PrivateCluster(t)[0].URL()+"?cluster=pair"))
	})
}

func checkEveryVersion(t *testing.T, r *auditor.Reader) {
	versions, names := edits(1, 120, 10)
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: versions}))
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: versions[:9]}))
	mid := auditor.Mid(versions[0].Mid)

	page, err := r.Search(t.Context(), auditor.Search{Query: auditor.Query{Words: "draft 7."}})
	require.NoError(t, err)
	hit := page.Messages[0]
	require.Equal(t, []any{"draft 7.", 118}, []any{draftName.FindString(hit.Earlier[0].Text), hit.Omitted})
	page, err = r.Search(t.Context(), auditor.Search{Query: auditor.Query{Terms: `"draft 7" -0 -1 -2 -3 -4 -5 -6 -77 -8 -9`}})
	require.NoError(t, err)
	require.Equal(t, "draft 7.", draftName.FindString(page.Messages[0].Earlier[0].Text), "newer versions are candidates too")

	var paged []string
	for of, more := (auditor.VersionsOf{Mid: mid}), true; more; more = of.Cursor != 0 {
		page, err := r.Versions(t.Context(), of)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Versions), 50)
		for _, version := range page.Versions {
			paged = append(paged, draftName.FindString(version.Text))
		}
		of.Cursor = page.Next
	}
	require.Equal(t, names, paged)

	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(exported(t, r, "csv"), "\ufeff"))).ReadAll()
	require.NoError(t, err)
	var inRows []string
	for _, row := range rows[1:] {
		inRows = append(inRows, draftName.FindString(row[slices.Index(rows[0], "text")]))
	}
	require.Equal(t, names, inRows)
	require.Equal(t, names, draftName.FindAllString(exported(t, r, "html"), -1))
	var line auditor.Message
	require.NoError(t, json.Unmarshal([]byte(exported(t, r, "jsonl")), &line))
	var inLine []string
	for _, version := range append(line.Earlier, line.Version) {
		inLine = append(inLine, draftName.FindString(version.Text))
	}
	require.Equal(t, []any{names, 0}, []any{inLine, line.Omitted})

	now := time.Now().UnixMilli()
	require.NoError(t, r.Archive.Record(t.Context(), &schema.Decision{Id: "1", Kind: schema.Decision_ERASE, User: "alice", At: now, Until: now}))
	_, err = r.Versions(t.Context(), auditor.VersionsOf{Mid: mid})
	require.ErrorContains(t, err, "no message")
}

// exported returns the one file of an export of everything.
func exported(t *testing.T, r *auditor.Reader, format string) string {
	job, err := export.New(t.Context(), r, export.Request{Format: format})
	require.NoError(t, err)
	var zipped bytes.Buffer
	require.NoError(t, job.ToZip(t.Context(), &zipped))
	files, err := zip.NewReader(bytes.NewReader(zipped.Bytes()), int64(zipped.Len()))
	require.NoError(t, err)
	file, err := files.File[0].Open()
	require.NoError(t, err)
	text, err := io.ReadAll(file)
	require.NoError(t, err)
	return string(text)
}

func TestHugeBodiesGiveAuditorsShorterPages(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	var bodies []*schema.Body
	var mids []int64
	for n := 1; n <= 6; n++ {
		bodies = append(bodies, body(n, "g", "hello"))
		bodies[n-1].Data = make([]byte, 3<<20)
		mids = append(mids, bodies[n-1].Mid)
	}
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: bodies}))
	bodies[5].Version++
	require.NoError(t, r.Archive.Write(t.Context(), &schema.Batch{Bodies: bodies[5:]}))
	page, err := r.Search(t.Context(), auditor.Search{})
	require.NoError(t, err)
	require.Equal(t, []any{1, auditor.Mid(mids[5])}, []any{len(page.Messages), page.Next})
	require.False(t, page.Messages[0].Edited, "it was only stored twice")
	require.Equal(t, mids, paged(t, r, auditor.Search{OldestFirst: true}))
	require.Len(t, walked(t, r, auditor.Query{}), len(mids))
	around, err := r.Around(t.Context(), auditor.Around{ConvType: wildfire.Group, ConvTarget: "g", Mid: auditor.Mid(mids[2])})
	require.NoError(t, err)
	require.Equal(t, []any{2, true, true}, []any{len(around.Messages), around.MoreBefore, around.MoreAfter})
}
