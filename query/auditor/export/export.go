// Package export writes a selection of messages as files that can be handed
// over, with a manifest that proves them whole.
package export

import (
	"archive/zip"
	"bufio"
	"cmp"
	"compress/flate"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/localtime"
	"wfarchive/internal/media"
	"wfarchive/internal/people"
	"wfarchive/internal/progress"
	"wfarchive/internal/seal"
	"wfarchive/internal/wording"
	"wfarchive/query/auditor"
)

// ManifestName is the file that is written last.
const ManifestName = "manifest.json"

// Request says what to export.
type Request struct {
	auditor.Query
	// Format is jsonl, which is the default, csv or html.
	Format string `json:"format"`
	// NoFiles leaves out the files that the messages name.
	NoFiles bool `json:"noFiles,omitempty"`
	// TimeZone is a name such as Asia/Shanghai, for the times in csv and html. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// Context is how many messages to add on each side of each that is selected.
	Context int `json:"context,omitempty"`
}

// Manifest describes a finished export.
type Manifest struct {
	Request Request `json:"request"`
	// About is whom and what the request's names stood for.
	About   []people.Party `json:"about,omitempty"`
	Archive string         `json:"archiveId"`
	// By is who asked for it, as the audit log names them.
	By         string    `json:"by,omitempty"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	auditor.Size
	// Versions counts earlier versions too.
	Versions int64   `json:"versions"`
	Files    []File  `json:"files"`
	Media    []Media `json:"media,omitempty"`
	// MediaNotKept counts the times that a version names a file which the archive lacks.
	MediaNotKept int64 `json:"mediaNotKept,omitempty"`
	// Bodiless are messages that were delivered, and that no file can hold, since they have no body.
	Bodiless []auditor.Mid `json:"bodiless,omitempty"`
	Notes    []string      `json:"notes"`
	// Proof is left out, as is the signature, if the archive has no seals.
	Proof *Proof `json:"proof,omitempty"`
}

// File is one part of an export.
type File struct {
	Name     string `json:"name"`
	Messages int64  `json:"messages"`
	Versions int64  `json:"versions"`
	Bytes    int64  `json:"bytes"`
	SHA256   string `json:"sha256"`
}

// Export is a checked request, to be written once.
type Export struct {
	// Progress hears the count of messages so far.
	Progress func(messages int64)
	// MediaProgress hears the count of their files.
	MediaProgress func(files int64)
	// CheckProgress, if set, hears of the comparison with the seals.
	CheckProgress progress.Func
	// PerFile is the most messages in one file.
	PerFile int64

	archive   *archive.Archive
	manifest  Manifest
	selection *auditor.Selection
	format    format
	zone      *time.Location
	files     *media.Library
	// hasMedia holds the names of the files that are written, or are about to be.
	hasMedia map[string]bool
}

// New checks a request.
func New(ctx context.Context, reader *auditor.Reader, request Request) (*Export, error) {
	request.Format = cmp.Or(strings.ToLower(request.Format), "jsonl")
	request.From, request.To = request.From.UTC(), request.To.UTC()
	format, known := formats[request.Format]
	if !known {
		return nil, fault.Refusef("format must be jsonl, csv or html")
	}
	if request.Context < 0 || request.Context > auditor.MaxContext {
		return nil, fault.Refusef("context must be from 0 to %d messages on each side: for more, export the whole conversation", auditor.MaxContext)
	}
	zone, err := localtime.Zone(request.TimeZone)
	if err != nil {
		return nil, err
	}
	selection, err := reader.Select(ctx, request.Query)
	if err != nil {
		return nil, err
	}
	if format.local {
		selection.ShowTimesIn(zone)
	}
	if err := seal.RefuseIfKnownToDiffer(ctx, reader.Archive, request.From, request.To); err != nil {
		return nil, err
	}
	id, err := reader.Archive.ID(ctx)
	if err != nil {
		return nil, err
	}
	return &Export{
		Progress: func(int64) {}, MediaProgress: func(int64) {}, PerFile: format.perFile, selection: selection, files: cmp.Or(reader.Files, new(media.Library)), format: format,
		manifest: Manifest{Request: request, About: selection.About, Archive: id, StartedAt: time.Now().UTC(), Files: []File{}, Notes: []string{}},
		archive:  reader.Archive, zone: zone,
	}, nil
}

// MadeBy names who asked for the export, on its cover and in its manifest.
func (e *Export) MadeBy(caller string) { e.manifest.By = caller }

// Count says what the export would hold, and writes nothing.
func (e *Export) Count(ctx context.Context) (auditor.Size, error) {
	return e.selection.Size(ctx, e.manifest.Request.Context, e.Progress)
}

// A destination takes the files one after another.
type destination interface {
	create(name string) (io.Writer, error)
	// closed says that all files so far are whole, and that the last part ends with the message at a key.
	closed(soFar Manifest, last *auditor.Key) error
}

// part is the file being written.
type part struct {
	File
	text *bufio.Writer
	sum  hash.Hash
	// media are the new files that its messages name.
	media []Media
}

func (p *part) Write(text []byte) (int, error) {
	p.Bytes += int64(len(text))
	return p.text.Write(text)
}

// write adds the messages after a key to those that the manifest already counts.
func (e *Export) write(ctx context.Context, to destination, after *auditor.Key) error {
	manifest := &e.manifest
	if !manifest.FinishedAt.IsZero() {
		return nil
	}
	e.hasMedia = namesOf(manifest.Media)
	// An export of nothing still has its file.
	open, err := e.begin(to)
	if err != nil {
		return err
	}
	last, lastWhere := after, ""
	err = e.selection.WalkAround(ctx, after, manifest.Request.Context, func(key auditor.Key, m *auditor.Message) (err error) {
		// A full part waits for the next message, since it ends otherwise if it is the last.
		if open.Messages == e.PerFile {
			if err := e.end(ctx, to, open, last); err != nil {
				return err
			}
			if open, err = e.begin(to); err != nil {
				return err
			}
		}
		// Multicasts are kept with their sender's own notes.
		first := open.Messages == 0 || key.Conv != last.Conv || m.Where != lastWhere
		last, lastWhere = &key, m.Where
		return e.writeMessage(ctx, open, key, m, first)
	})
	if err != nil {
		return err
	}
	if manifest.Bodiless, err = e.selection.Bodiless(ctx); err != nil {
		return err
	}
	manifest.FinishedAt = time.Now().UTC()
	return e.end(ctx, to, open, last)
}

func (e *Export) writeMessage(ctx context.Context, p *part, key auditor.Key, m *auditor.Message, first bool) error {
	earlier := func(visit func(auditor.Version) error) error {
		return e.selection.EachEarlier(ctx, key, m, func(v auditor.Version) error {
			p.Versions++
			e.noteMedia(p, &v)
			return visit(v)
		})
	}
	e.noteMedia(p, &m.Version)
	p.Messages++
	p.Versions++
	e.manifest.Add(m)
	e.Progress(e.manifest.Messages)
	return e.format.message(p, entry{m, earlier, first, e.manifest.Request.NoFiles})
}

// gatherNotes adds those that have come up so far. Some can be known only at the end.
func (e *Export) gatherNotes() {
	m := &e.manifest
	for _, note := range e.selection.Notes {
		if !slices.Contains(m.Notes, note) {
			m.Notes = append(m.Notes, note)
		}
	}
	if len(m.Bodiless) > 0 {
		m.Notes = append(m.Notes, m.Request.Language.Say(wording.Bodiless, ManifestName))
	}
	if m.MediaNotKept > 0 && !m.FinishedAt.IsZero() {
		m.Notes = append(m.Notes, m.Request.Language.Say(wording.FilesNotKept, fmt.Sprint(m.MediaNotKept)))
	}
}

func (e *Export) begin(to destination) (*part, error) {
	p := &part{File: File{Name: e.fileName(len(e.manifest.Files))}, sum: sha256.New()}
	file, err := to.create(p.Name)
	if err != nil {
		return nil, err
	}
	p.text = bufio.NewWriterSize(io.MultiWriter(file, p.sum), 256<<10)
	return p, e.format.head(p, e)
}

func (e *Export) fileName(index int) string {
	return fmt.Sprintf("messages-%05d.%s", index+1, e.manifest.Request.Format)
}

func (e *Export) end(ctx context.Context, to destination, p *part, last *auditor.Key) error {
	e.gatherNotes()
	if err := e.format.foot(p, e); err != nil {
		return err
	}
	if err := p.text.Flush(); err != nil {
		return err
	}
	if err := e.writeMedia(ctx, to, p); err != nil {
		return err
	}
	p.SHA256 = hex.EncodeToString(p.sum.Sum(nil))
	m := &e.manifest
	m.Files, m.Versions = append(m.Files, p.File), m.Versions+p.Versions
	return to.closed(*m, last)
}

func writeJSON(to io.Writer, value any) error {
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

type zipped struct{ *zip.Writer }

// ToZip streams the export as one file. After a failure that has neither a
// manifest nor a directory, so it does not open.
func (e *Export) ToZip(ctx context.Context, to io.Writer) error {
	z := zipped{zip.NewWriter(to)}
	z.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	if err := e.writeChecked(ctx, z, nil); err != nil {
		return err
	}
	err := e.writeManifest(func(name string, content []byte) error {
		file, err := z.create(name)
		if err == nil {
			_, err = file.Write(content)
		}
		return err
	})
	if err != nil {
		return err
	}
	return z.Close()
}

func (z zipped) create(name string) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()}
	if strings.HasPrefix(name, mediaFolder+"/") {
		// Nearly all are compressed already.
		header.Method = zip.Store
	}
	header.SetMode(fileMode)
	return z.CreateHeader(header)
}

func (zipped) closed(Manifest, *auditor.Key) error { return nil }
