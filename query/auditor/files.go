package auditor

import (
	"context"
	"slices"

	"wfarchive/internal/content"
	"wfarchive/internal/media"
	"wfarchive/internal/media/link"
	"wfarchive/internal/media/store"
	"wfarchive/internal/web"
	"wfarchive/schema"
)

// NotCopied is the state of a file that the sink has not met, as none is without media_from.
const NotCopied media.State = "not_copied"

// File is one that a version names.
type File struct {
	// Path leads to its URL in Parts. It is empty for a file that only a large forward's list names.
	Path  string      `json:"path,omitempty"`
	URL   string      `json:"url"`
	Name  string      `json:"name"`
	State media.State `json:"state"`
	// Reason says why it is not kept.
	Reason string `json:"reason,omitempty"`
	// File is set once it is kept.
	*store.File
	// Link serves it for an hour, to the auditor who asked through the API.
	Link string `json:"link,omitempty"`
	// Exported is where an export has it.
	Exported string `json:"exported,omitempty"`
}

func (v *Version) named() []content.File {
	if v.Parts == nil {
		return nil
	}
	return v.Parts.Files()
}

func (m *Message) versions() []*Version {
	versions := []*Version{&m.Version}
	for i := range m.Earlier {
		versions = append(versions, &m.Earlier[i])
	}
	return versions
}

func (s *Selection) markFiles(ctx context.Context, messages map[int64]*Message) error {
	var versions []*Version
	for _, m := range messages {
		versions = append(versions, m.versions()...)
	}
	return s.reader.findFiles(ctx, versions...)
}

// findFiles says what has become of the files that some versions name.
func (r *Reader) findFiles(ctx context.Context, versions ...*Version) error {
	versions = slices.DeleteFunc(versions, func(v *Version) bool { return v.named() == nil })
	mids := make([]int64, len(versions))
	for i, v := range versions {
		mids[i] = v.body.Mid
	}
	records, err := media.Of(ctx, r.Archive, mids)
	for _, v := range versions {
		own, hasList := records[v.body.Mid], false
		for _, file := range v.named() {
			record, known := media.Find(own, media.KeyOf(file.URL))
			if !known {
				record = media.Record{URL: file.URL, Name: file.Name, State: NotCopied}
			}
			v.Files, hasList = append(v.Files, r.fileOf(ctx, v, record, file.Path)), hasList || record.IsList
		}
		for _, record := range own {
			if hasList && record.InList {
				v.Files = append(v.Files, r.fileOf(ctx, v, record, ""))
			}
		}
	}
	return err
}

func (r *Reader) fileOf(ctx context.Context, v *Version, record media.Record, path string) File {
	file := File{Path: path, URL: record.URL, Name: record.FileName(), State: record.State, Reason: record.Reason}
	if record.State != media.Kept {
		return file
	}
	file.File = &record.File
	auditor := web.CallerIn(ctx)
	if auditor == "" || r.Files == nil {
		return file
	}
	// The messages can be read while the store cannot.
	if signer, err := r.Files.Signer(ctx); err == nil {
		file.Link = signer.Path(link.Grant{Mid: record.Mid, Key: record.Key, Auditor: auditor, Shown: v.body.Conversation()}, file.Name)
	}
	return file
}

// Shows reports whether auditors may still read a message, which they may until it is removed.
func (r *Reader) Shows(ctx context.Context, home schema.Conversation, mid int64) (shown bool, err error) {
	s, err := r.selectIn(ctx, Query{}, schema.Conversation{})
	if err != nil {
		return false, err
	}
	err = s.load(ctx, []Key{{Conv: home.Hash(), Mid: mid}}, func(_ []Key, selected map[int64]*Message) error {
		shown = selected[mid] != nil
		return nil
	})
	return shown, err
}
