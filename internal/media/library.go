package media

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/media/fetch"
	"wfarchive/internal/media/link"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
	"wfarchive/internal/stage"
)

const (
	// storeKey holds the id in the label of the archive's store, then a space and a value that each Adopt changes.
	storeKey = "media_store"
	// AdoptCommand makes the store the archive's own.
	AdoptCommand = "`wfarchive files adopt`"

	labelTimeout = 2 * time.Second
	// labelLife is how long a node may sign with the key of a store that has been replaced.
	labelLife = time.Minute
)

var errNoStore = fault.FilesStore.Haltf("set WFARCHIVE_MEDIA_URL to the same folder or bucket on every sink and query node",
	"this node is not told where files are kept")

// Library is an archive with its store of files. It is safe for concurrent use.
type Library struct {
	Archive *archive.Archive
	// Store is nil on a node that has no media_url.
	Store *store.Store
	// From is this node's media_from.
	From fetch.Prefixes

	mu sync.Mutex
	// signer, or else failure, stands for the label up to rereadAt.
	signer   *link.Signer
	failure  error
	rereadAt time.Time
}

// Binding changes whenever the archive takes a store for its own. It is empty before the first.
func (l *Library) Binding(ctx context.Context) (string, error) {
	binding, err := l.Archive.State(ctx, storeKey)
	return string(binding), err
}

// Label returns the store's label, or nil if it is new. It refuses a store that
// is not the one with the archive's files, such as the mount point of a missing disk.
func (l *Library) Label(ctx context.Context) (*store.Label, error) {
	if l.Store == nil {
		return nil, errNoStore
	}
	binding, err := l.Binding(ctx)
	if err != nil {
		return nil, err
	}
	label, err := l.Store.Label(ctx)
	if err != nil {
		return nil, err
	}
	if id, _, _ := strings.Cut(binding, " "); id != "" && (label == nil || label.ID != id) {
		return nil, fault.FilesStore.Haltf("mount or copy them there, or set WFARCHIVE_MEDIA_URL to where they are; if they are lost, run "+AdoptCommand,
			"%s does not hold this archive's files", l.Store)
	}
	return label, nil
}

// CheckJob is for each node that serves files. One that cannot goes on serving messages, and would otherwise say nothing.
func (l *Library) CheckJob() stage.Job {
	return stage.Job{Name: "check_files_store", Every: labelLife, Harm: "a query node serves no files", Run: func(ctx context.Context) error {
		binding, err := l.Binding(clickhouse.Polling(ctx))
		if binding != "" {
			_, err = l.Label(clickhouse.Polling(ctx))
		}
		return err
	}}
}

// Prepare is Label for the active sink, which labels a new store and remembers which it uses.
func (l *Library) Prepare(ctx context.Context) (*store.Label, error) {
	label, err := l.Label(ctx)
	if err != nil {
		return nil, err
	}
	if label == nil {
		if label, err = l.own(ctx, nil); err != nil {
			return nil, err
		}
	}
	if binding, err := l.Binding(ctx); err != nil || binding != "" {
		return label, err
	}
	return label, l.bind(ctx, label)
}

// CheckOwner keeps a trial copy of an archive from removing the real one's files.
func (l *Library) CheckOwner(ctx context.Context, label *store.Label) error {
	id, err := l.Archive.ID(ctx)
	if err == nil && label.Owner != id {
		return fault.FilesStore.Haltf("if this archive has taken that one's place, or has a copy of the files to itself, run "+AdoptCommand,
			"%s belongs to another archive, so this one removes no file there", l.Store)
	}
	return err
}

func (l *Library) own(ctx context.Context, label *store.Label) (*store.Label, error) {
	id, err := l.Archive.ID(ctx)
	if err != nil {
		return nil, err
	}
	if label == nil {
		label = store.NewLabel()
	}
	label.Owner = id
	return label, l.Store.SetLabel(ctx, label)
}

func (l *Library) bind(ctx context.Context, label *store.Label) error {
	return l.Archive.SetState(ctx, storeKey, []byte(label.ID+" "+rand.Text()))
}

// Adopt makes the store the archive's own, whatever it holds. It looks for every
// file that was kept, and returns how many it lacks, which then wait to be fetched again.
func (l *Library) Adopt(ctx context.Context, report progress.Func) (lacking int, err error) {
	if l.Store == nil {
		return 0, errNoStore
	}
	label, err := l.Store.Label(ctx)
	if err != nil {
		return 0, err
	}
	if label, err = l.own(ctx, label); err != nil {
		return 0, err
	}
	var seen int64
	lacking, err = Requeue(ctx, l.Archive, "state = 'kept'", func(record Record) (bool, error) {
		seen++
		report.Count("adopt_files", seen, 0, "looking for file %d", seen)
		has, err := l.Store.Has(ctx, record.File)
		return !has, err
	})
	if err != nil {
		return lacking, err
	}
	return lacking, l.bind(ctx, label)
}

// Signer returns what makes and reads links. Ask only once a file is kept.
func (l *Library) Signer(ctx context.Context) (*link.Signer, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(l.rereadAt) {
		signer, err := l.readSigner(ctx)
		if l.signer = cmp.Or(signer, l.signer); l.signer == nil {
			l.failure, l.rereadAt = err, time.Now().Add(time.Second)
		} else {
			l.failure, l.rereadAt = nil, time.Now().Add(labelLife)
		}
	}
	return l.signer, l.failure
}

func (l *Library) readSigner(ctx context.Context) (*link.Signer, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), labelTimeout)
	defer cancel()
	label, err := l.Label(ctx)
	if err != nil {
		return nil, err
	}
	if label == nil {
		return nil, fmt.Errorf("%s holds no files yet", l.Store)
	}
	return link.NewSigner(label.LinkKey)
}

// Open reads a kept file from an offset.
func (l *Library) Open(ctx context.Context, file store.File, offset int64) (io.ReadCloser, error) {
	if l.Store == nil {
		return nil, errNoStore
	}
	from, err := l.Store.Read(ctx, file.SHA256, offset)
	return from, l.explain(file, err)
}

// CopyTo writes a whole kept file, and fails unless those were its bytes.
func (l *Library) CopyTo(ctx context.Context, to io.Writer, file store.File) error {
	if l.Store == nil {
		return errNoStore
	}
	return l.explain(file, l.Store.CopyTo(ctx, to, file))
}

func (l *Library) explain(file store.File, err error) error {
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return fault.FilesStore.Haltf("check WFARCHIVE_MEDIA_URL, or put the file back from a backup; if there is none, delete what is left of it and run "+AdoptCommand,
		"the file %s is missing or damaged in %s", file.SHA256, l.Store)
}
