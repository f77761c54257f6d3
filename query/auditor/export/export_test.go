package export

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/content"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/internal/media"
	filestore "wfarchive/internal/media/store"
	"wfarchive/internal/people"
	"wfarchive/query/auditor"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Enough for Walk to need several batches, so that a stop comes in mid-export.
const stored = 2500

const filesEvery, distinctFiles = 250, 8

// addFile has a body name a kept file, but for number 0.
func addFile(t *testing.T, library *media.Library, body *schema.Body, number int) {
	var err error
	body.Data, err = (&wildfire.MessageContent{Type: 5, SearchableContent: "../报价.XLSX", RemoteMediaUrl: "http://im.example.com/fs/a"}).MarshalVT()
	require.NoError(t, err)
	body.Normalize()
	if number == 0 {
		return
	}
	spooled, err := library.Store.Spool(strings.NewReader(fmt.Sprint(number)))
	require.NoError(t, err)
	defer spooled.Discard()
	require.NoError(t, library.Store.Keep(t.Context(), spooled))
	record := media.Named(body.Mid, body.Data)[0].Become(media.Kept, "")
	record.File = spooled.File
	require.NoError(t, media.Save(t.Context(), library.Archive, []media.Record{record}))
}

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
	library := &media.Library{Archive: store, Store: filestore.InFolder(t.TempDir())}
	for n := 0; n < stored; n += filesEvery {
		addFile(t, library, batch.Bodies[n], n%(distinctFiles*filesEvery))
	}
	require.NoError(t, store.Write(t.Context(), batch))
	return func(request Request) *Export {
		e, err := New(t.Context(), &auditor.Reader{Archive: store, Files: library}, request)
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
	require.Len(t, left, 5)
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

	require.NoError(t, os.WriteFile(filepath.Join(dir, mediaFolder+partial, "of-the-unfinished-part"), nil, fileMode))
	resumed, written := start(Request{}), 0
	resumed.Progress = func(int64) { written++ }
	manifest, err := resumed.ToFolder(t.Context(), dir)
	require.NoError(t, err)
	require.Equal(t, stored-600, written)
	require.Equal(t, whole.Files, manifest.Files)
	left, _ = filepath.Glob(filepath.Join(dir, "*"))
	require.Len(t, left, len(whole.Files)+2)
	require.Equal(t, whole.Media, manifest.Media)
	require.EqualValues(t, 2, manifest.MediaNotKept)
	left, _ = filepath.Glob(filepath.Join(dir, mediaFolder, "*"))
	require.Len(t, left, distinctFiles-1)
	require.FileExists(t, filepath.Join(dir, mediaFolder, manifest.Media[0].SHA256.String()+".xlsx"))

	damaged := start(Request{})
	hash := manifest.Media[0].SHA256
	require.NoError(t, damaged.files.Store.Put(t.Context(), fmt.Sprintf("sha256/%.2s/%[1]s", hash), strings.NewReader("other")))
	_, err = damaged.ToFolder(t.Context(), t.TempDir())
	require.ErrorContains(t, err, hash.String()+" is missing or damaged")
	manifest, err = start(Request{NoFiles: true}).ToFolder(t.Context(), t.TempDir())
	require.NoError(t, err)
	require.Empty(t, manifest.Media)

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
	require.NoError(t, start(Request{Query: auditor.Query{User: "id:nobody"}}).ToZip(t.Context(), &file))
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
		version := auditor.Version{Text: text, SearchableKey: text}
		version.Payload.RemoteMediaURL = text
		m := &auditor.Message{SenderID: text, SenderName: text, SenderAlias: text, From: text, Recipient: text, Where: text, Marks: []string{text}, Version: version}
		version.Files = []auditor.File{{Name: text, URL: text, Path: "url"}, {Name: text, File: &filestore.File{Type: "image/png"}, Exported: "files/a.png"}}
		inner := content.Content{Kind: content.Notice, Event: "members_added", Actor: text, Title: text, Address: text, Thumbnail: []byte("<" + text)}
		version.Parts = &content.Content{Kind: content.Forward, Text: text, Items: []content.Item{{Sender: text, Content: inner}}}
		var out strings.Builder
		earlier := func(visit func(auditor.Version) error) error { return visit(version) }
		require.NoError(t, formats[format].message(&out, entry{Message: m, earlier: earlier, first: true}))
		return out.String()
	}
	f.Fuzz(func(t *testing.T, text string) {
		text += "."
		rows, err := csv.NewReader(strings.NewReader(csvHead + render(t, "csv", text))).ReadAll()
		require.NoError(t, err)
		require.Len(t, rows, 3)
		for _, value := range rows[1] {
			require.NotRegexp(t, `^\s*[=+@-]`, value)
		}
		require.Equal(t, strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\r\n", "\n"), strings.TrimPrefix(rows[1][9], "'"))
		require.Equal(t, strings.Count(render(t, "html", "x"), "<"), strings.Count(render(t, "html", text), "<"))
		cover := func(text string) int {
			query := auditor.Query{Terms: text, Words: text, Kind: "<" + text, User: text}
			e := &Export{archive: &archive.Archive{Receipts: new(receipt.Book)}, zone: time.UTC, manifest: Manifest{
				Request: Request{Query: query}, About: []people.Party{{Ref: text}}, By: text, Notes: []string{text}, FinishedAt: time.Now(),
			}}
			var out strings.Builder
			require.NoError(t, errors.Join(writeCover(&out, e), writeClosing(&out, e)))
			return strings.Count(out.String(), "<")
		}
		require.Equal(t, cover("x"), cover(text))
		line := render(t, "jsonl", text)
		require.True(t, json.Valid([]byte(line)) && strings.Count(line, "\n") == 1)
	})
}
