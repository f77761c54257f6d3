package export

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/query/auditor"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Enough for Walk to need several batches, so that a stop comes in mid-export.
const stored = 2500

func newExports(t *testing.T) func(Request) *Export {
	store, err := migrate.Open(t.Context(), testenv.ClickHouse(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	batch := new(schema.Batch)
	for n := range stored {
		batch.Bodies = append(batch.Bodies, &schema.Body{
			Mid: wildfiretest.NewMid(time.Now().Add(-time.Hour), 0, n), ConvType: wildfire.Group, ConvTarget: fmt.Sprint("g", n%7),
			Sender: "alice", SearchableKey: fmt.Sprint("text ", n),
		})
	}
	require.NoError(t, store.Write(t.Context(), batch))
	return func(request Request) *Export {
		e, err := New(t.Context(), &auditor.Reader{Archive: store}, request)
		require.NoError(t, err)
		e.PerFile = 300
		return e
	}
}

// stopping returns a context that ends once the export is under way.
func stopping(t *testing.T, e *Export, during func()) context.Context {
	ctx, stop := context.WithCancel(t.Context())
	e.Progress = func(messages int64) {
		if messages == 700 {
			during()
			stop()
		}
	}
	return ctx
}

func TestAStoppedExportLooksUnfinishedAndGoesOn(t *testing.T) {
	t.Parallel()
	start, dir := newExports(t), t.TempDir()
	whole, err := start(Request{}).ToFolder(t.Context(), t.TempDir())
	require.NoError(t, err)
	require.EqualValues(t, stored, whole.Messages)

	stopped := start(Request{})
	_, err = stopped.ToFolder(stopping(t, stopped, func() {
		_, err := start(Request{}).ToFolder(t.Context(), dir)
		require.ErrorContains(t, err, "another export may be writing")
	}), dir)
	require.ErrorContains(t, err, "run the same command")
	left, _ := filepath.Glob(filepath.Join(dir, "*"))
	require.Len(t, left, 4)
	for _, path := range left {
		require.True(t, strings.HasSuffix(path, partial) || filepath.Base(path) == journalName, path)
	}

	_, err = start(Request{Format: "csv"}).ToFolder(t.Context(), dir)
	require.ErrorContains(t, err, "part of another export")
	first := filepath.Join(dir, whole.Files[0].Name+partial)
	text, _ := os.ReadFile(first)
	require.NoError(t, os.WriteFile(first, text[1:], fileMode))
	_, err = start(Request{}).ToFolder(t.Context(), dir)
	require.ErrorContains(t, err, "has changed")
	require.NoError(t, os.WriteFile(first, text, fileMode))

	resumed, written := start(Request{}), 0
	resumed.Progress = func(int64) { written++ }
	manifest, err := resumed.ToFolder(t.Context(), dir)
	require.NoError(t, err)
	require.Equal(t, stored-600, written)
	require.Equal(t, whole.Files, manifest.Files)
	left, _ = filepath.Glob(filepath.Join(dir, "*"))
	require.Len(t, left, len(whole.Files)+1)

	_, err = start(Request{}).ToFolder(t.Context(), dir)
	require.ErrorContains(t, err, "overwrites nothing")
}

func TestAStoppedZipDoesNotOpen(t *testing.T) {
	t.Parallel()
	start := newExports(t)
	var file bytes.Buffer
	stopped := start(Request{})
	require.Error(t, stopped.ToZip(stopping(t, stopped, func() {}), &file))
	_, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	require.ErrorIs(t, err, zip.ErrFormat)

	file.Reset()
	require.NoError(t, start(Request{Query: auditor.Query{User: "nobody"}}).ToZip(t.Context(), &file))
	opened, err := zip.NewReader(bytes.NewReader(file.Bytes()), int64(file.Len()))
	require.NoError(t, err)
	require.Len(t, opened.File, 2, "an export of nothing has one empty file and its manifest")
}

func TestCells(t *testing.T) {
	for _, risky := range []string{"=1+1", "+1", "-1", "@x", "\t1", " \u200b=1", "＝1", "'quoted", "476630640230432769", "007"} {
		require.Equal(t, `"'`+risky+`"`, cell(risky))
	}
	for _, number := range []string{"3.10", "01.5", "12e34", "3.14159265358979323", "6222020000000000001 ", " 007"} {
		require.Equal(t, `"'`+number+`"`, cell(number))
	}
	for _, plain := range []string{"", "0", "80", "0.5", "1.2.0", "1+1=2", "你好", "2025-03-15T04:00:00.000Z"} {
		require.Equal(t, `"`+plain+`"`, cell(plain))
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{`=HYPERLINK("http://x")`, "a\",\"=b\n=c", `<script>alert(1)</script><a href="javascript:x">`, "\xff\x00"} {
		f.Add(seed)
	}
	render := func(t *testing.T, format, text string) string {
		version := auditor.Version{Text: text}
		version.Payload.RemoteMediaURL = text
		m := &auditor.Message{SenderID: text, Where: text, Marks: []string{text}, Version: version, Earlier: []auditor.Version{version}}
		var out strings.Builder
		earlier := func(visit func(auditor.Version) error) error { return visit(version) }
		require.NoError(t, formats[format].message(&out, entry{Message: m, earlier: earlier, first: true}))
		return out.String()
	}
	f.Fuzz(func(t *testing.T, text string) {
		text += "."
		rows, err := csv.NewReader(strings.NewReader(formats["csv"].head + render(t, "csv", text))).ReadAll()
		require.NoError(t, err)
		require.Len(t, rows, 3)
		for _, value := range rows[1] {
			require.NotRegexp(t, `^\s*[=+@-]`, value)
		}
		require.Equal(t, strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\r\n", "\n"), strings.TrimPrefix(rows[1][9], "'"))
		require.Equal(t, strings.Count(render(t, "html", "x"), "<"), strings.Count(render(t, "html", text), "<"))
		line := render(t, "jsonl", text)
		require.True(t, json.Valid([]byte(line)) && strings.Count(line, "\n") == 1)
	})
}
