package recovery

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/backup"
	"wfarchive/internal/media/store"
)

// What is where in a Place.
const (
	labelName   = "backups.json"
	indexFolder = "index/"
	// tablesFolder has a folder for each backup, which ClickHouse writes.
	tablesFolder = "tables/"
	// filesFolder is one store of files for all backups.
	filesFolder = "files"
	// These three are written between backups.
	decisionsFolder = "decisions/"
	auditFolder     = "audit/"
	notesFolder     = "notes/"

	nameLayout = "20060102-150405"
)

// backupName keeps rotation away from anything that it did not write.
var backupName = regexp.MustCompile(`^\d{8}-\d{6}-[a-z2-7]{6}$`)

// ErrNoPlace means that backup_url is not set.
var ErrNoPlace = errors.New("no place for backups is set: put it in WFARCHIVE_BACKUP_URL, as file:///folder or s3://key:secret@host/bucket/prefix")

// Place is the folder or bucket that backup_url names.
type Place struct{ *store.Store }

// OpenPlace neither connects nor creates anything. It returns nil for no URL.
func OpenPlace(url string) (*Place, error) {
	if strings.TrimSpace(url) == "" {
		return nil, nil
	}
	opened, err := store.Open(url)
	if err != nil {
		return nil, fmt.Errorf("bad WFARCHIVE_BACKUP_URL: %w", err)
	}
	return &Place{opened}, nil
}

// Backup describes one that was finished.
type Backup struct {
	Name string `json:"name"`
	// Base names the full backup that this one adds to. It is empty in a full one.
	Base string `json:"base,omitempty"`
	// It holds all that was stored before it Began, by ClickHouse's clock.
	Began    time.Time `json:"began"`
	Finished time.Time `json:"finished"`
	// Bytes is what its tables add to the place.
	Bytes int64 `json:"bytes"`
	Files int64 `json:"files"`
	// FilesLost were missing or damaged in the archive's store before any backup had them.
	FilesLost int64 `json:"filesLost,omitempty"`
	// OfDamage means that the archive lacked rows at the time.
	OfDamage bool `json:"ofDamage,omitempty"`
	// Broken means that some of it, or of its base, is no longer in the place.
	Broken bool `json:"broken,omitempty"`
}

// Good reports whether it has all rows as of its time.
func (b Backup) Good() bool { return !b.OfDamage && !b.Broken }

// entry is a backup's file in the index. It is written last and deleted first, so a backup that has one is whole.
type entry struct {
	Backup
	Archive string `json:"archive"`
	Version int64  `json:"version"`
	Shards  int    `json:"shards"`
	// Contents tells whether the archive has changed since.
	Contents uint64 `json:"contents,string"`
	// Sizes has the bytes of each table's partitions.
	Sizes map[string]map[string]int64 `json:"sizes"`
	// Progress, and with no stream Checkpoint, say where the events begin that it may lack.
	Progress   []archive.Progress `json:"progress"`
	Checkpoint []byte             `json:"checkpoint,omitempty"`
}

// catalog is what a place holds.
type catalog struct {
	// entries has the newest first.
	entries []entry
	// abandoned names the folders that have no entry.
	abandoned []string
}

func (c catalog) newest(wanted func(entry) bool) *entry {
	if i := slices.IndexFunc(c.entries, wanted); i >= 0 {
		return &c.entries[i]
	}
	return nil
}

func (p *Place) catalog(ctx context.Context) (c catalog, err error) {
	names, err := p.names(ctx, indexFolder)
	if err != nil {
		return c, err
	}
	sizes := map[string]int64{}
	err = p.List(ctx, tablesFolder, func(object string, size int64) error {
		if name, _, _ := strings.Cut(strings.TrimPrefix(object, tablesFolder), "/"); backupName.MatchString(name) {
			sizes[name] += size
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	sound := map[string]bool{"": true}
	for _, file := range names {
		name := strings.TrimSuffix(file, ".json")
		if !backupName.MatchString(name) {
			continue
		}
		e, err := readJSON[entry](ctx, p, indexFolder+file)
		if errors.Is(err, store.ErrDamaged) || err == nil && e != nil && e.Name != name {
			// Its tables may be good, so they stay for as long as any others.
			began, _ := time.Parse(nameLayout, name[:len(nameLayout)])
			e, err = &entry{Backup: Backup{Name: name, Began: began, Broken: true}}, nil
		}
		if err != nil {
			return c, err
		}
		if e != nil {
			e.Broken = e.Broken || sizes[name] != e.Bytes
			sound[name] = !e.Broken
			c.entries = append(c.entries, *e)
			delete(sizes, name)
		}
	}
	for i, e := range c.entries {
		c.entries[i].Broken = e.Broken || !sound[e.Base]
	}
	slices.SortFunc(c.entries, func(a, b entry) int { return b.Began.Compare(a.Began) })
	c.abandoned = slices.Collect(maps.Keys(sizes))
	return c, nil
}

// Backups lists them, newest first.
func (p *Place) Backups(ctx context.Context) ([]Backup, error) {
	if p == nil {
		return nil, ErrNoPlace
	}
	c, err := p.catalog(ctx)
	all := make([]Backup, len(c.entries))
	for i, e := range c.entries {
		all[i] = e.Backup
	}
	return all, err
}

func (p *Place) tablesOf(name string) *Place { return &Place{p.Sub(tablesFolder + name)} }

// locate says where ClickHouse finds a backup.
func (p *Place) locate(b Backup) backup.Location {
	dir, bucket := p.Address()
	location := backup.Location{Bucket: bucket, Folder: path.Join(dir, tablesFolder, b.Name)}
	if b.Base != "" {
		location.Base = path.Join(dir, tablesFolder, b.Base)
	}
	return location
}

// names lists a folder's objects in order, without the folder.
func (p *Place) names(ctx context.Context, folder string) (names []string, err error) {
	err = p.List(ctx, folder, func(name string, _ int64) error {
		names = append(names, strings.TrimPrefix(name, folder))
		return nil
	})
	slices.Sort(names)
	return names, err
}

func (p *Place) size(ctx context.Context) (total int64, err error) {
	err = p.List(ctx, "", func(_ string, size int64) error {
		total += size
		return nil
	})
	return total, err
}

// read returns nil for an object that is not there.
func (p *Place) read(ctx context.Context, name string) ([]byte, error) {
	from, err := p.Get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer from.Close()
	return io.ReadAll(from)
}

func (p *Place) write(ctx context.Context, name string, content []byte) error {
	return p.Put(ctx, name, bytes.NewReader(content))
}

func readJSON[T any](ctx context.Context, p *Place, name string) (*T, error) {
	text, err := p.read(ctx, name)
	if err != nil || text == nil {
		return nil, err
	}
	value := new(T)
	if json.Unmarshal(text, value) != nil {
		return nil, fmt.Errorf("read %s in %s: %w", name, p, store.ErrDamaged)
	}
	return value, nil
}

func (p *Place) writeJSON(ctx context.Context, name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return p.write(ctx, name, text)
}
