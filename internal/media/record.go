// Package media records which files the messages name, and what has become of each.
//
// A record belongs to one message, and gets a file only if the media store served the URL after that
// message had arrived. So naming the URL of a file that the archive has, and the store has dropped, gives nothing.
package media

import (
	"crypto/sha256"
	"encoding/binary"
	"net/url"
	"strings"
	"time"

	"wfarchive/internal/content"
	"wfarchive/internal/media/store"
)

// State says what has become of a file.
type State string

// The states.
const (
	// Waiting files are not yet tried, or met an outage.
	Waiting State = "waiting"
	Kept    State = "kept"
	// Gone files were no longer in the media store.
	Gone State = "gone"
	// Refused files are withheld by the media store, or break a limit.
	Refused State = "refused"
	// Outside files are not under media_from.
	Outside State = "outside"
)

// Record is one row of message_files.
type Record struct {
	store.Ref
	URL string
	// Name is the sender's, for an attachment.
	Name string
	// IsList marks the whole list of a large forward, and InList a file that only such a list names.
	IsList, InList bool

	State State
	// File is set once it is kept.
	store.File
	// Reason says why it is not.
	Reason string
	// Tries counts the attempts that ended in this state.
	Tries uint32
	// Due is the Unix second of the next attempt, or 0 if there is none.
	Due int64
	// Version is the microsecond of the last attempt. A record that is found again has 0, and replaces nothing.
	Version int64
}

// KeyOf hashes a URL. Only the URLs of one message need differ in it.
func KeyOf(url string) uint64 {
	sum := sha256.Sum256([]byte(url))
	return binary.BigEndian.Uint64(sum[:])
}

// Named returns a waiting record for each distinct URL in a payload.
func Named(mid int64, payload []byte) []Record { return RecordsOf(mid, content.Read(payload).Files()) }

// RecordsOf is Named for a content that has been read.
func RecordsOf(mid int64, files []content.File) (records []Record) {
	seen := map[string]bool{}
	for _, file := range files {
		if seen[file.URL] {
			continue
		}
		seen[file.URL] = true
		records = append(records, Record{
			Ref: store.Ref{Mid: mid, Key: KeyOf(file.URL)}, URL: strings.Clone(file.URL), Name: strings.Clone(file.Name),
			IsList: file.Kind == content.Forward, State: Waiting, Due: 1,
		})
	}
	return records
}

// maxName is in characters, and keeps a link and a header short.
const maxName = 100

// FileName is what to call the file: the sender's name for it, or else the end of its URL.
func (r Record) FileName() string {
	name := r.Name
	if name == "" {
		name, _, _ = strings.Cut(r.URL, "?")
		if unescaped, err := url.PathUnescape(name); err == nil {
			name = unescaped
		}
	}
	runes := []rune(name[strings.LastIndexAny(name, `/\`)+1:])
	if name = string(runes[max(len(runes)-maxName, 0):]); strings.Trim(name, ". ") == "" {
		return "file"
	}
	return name
}

// Become returns the record in another state, or after one more try in the same. Nothing more is due.
func (r Record) Become(state State, reason string) Record {
	if state != r.State {
		r.Tries = 0
	}
	r.Tries++
	r.State, r.Reason, r.Due = state, reason, 0
	r.Version = max(time.Now().UnixMicro(), r.Version+1)
	return r
}

// Again returns the record as waiting for its first try.
func (r Record) Again() Record {
	r = r.Become(Waiting, "")
	r.File, r.Tries, r.Due = store.File{}, 0, 1
	return r
}
