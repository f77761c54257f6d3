package seal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/media/store"
)

// ErrDiffers is the outcome of a check that found, and left, differences.
var ErrDiffers = errors.New("the archive differs from its seals")

// Kind says how something differs from what was sealed.
type Kind string

// The kinds.
const (
	Missing Kind = "missing"
	Altered Kind = "altered"
	Added   Kind = "added"
)

// What a Difference has for its table, if it is not in one of receipt.Tables.
const (
	// Seals has the number of a seal for a place.
	Seals = "seals"
	// Files has the mid of a message that names the file.
	Files = "files"
)

// Difference is one place of one table that is not as it was sealed.
type Difference struct {
	Kind  Kind   `json:"kind"`
	Table string `json:"table"`
	// Place is a mid, or else a time or a number.
	Place int64 `json:"place,string"`
	// Detail is a file's SHA-256, or what a damaged seal leaves unchecked.
	Detail string `json:"detail,omitempty"`

	missing, unvouched []receipt.Leaf
	faults             []string
	file               store.File
}

func (d Difference) String() string {
	switch t := receipt.Sealed(d.Table); {
	case d.Table == Seals:
		return fmt.Sprintf("%s: seal %d%s", d.Kind, d.Place, d.Detail)
	case d.Table == Files && d.Kind == Added:
		return fmt.Sprintf("%s: file %s, which no message names", d.Kind, d.Detail)
	case d.Table == Files:
		return fmt.Sprintf("%s: file %s of message %d", d.Kind, d.Detail, d.Place)
	case t.Unit == receipt.Mids:
		return fmt.Sprintf("%s: %s %d, sent %s", d.Kind, t.Thing, d.Place, t.Time(d.Place).Format(time.RFC3339))
	case t.Unit == receipt.NoPlace:
		return fmt.Sprintf("%s: %s (%d sealed and not found, %d found and not sealed)", d.Kind, t.Thing, len(d.missing), len(d.unvouched))
	default:
		return fmt.Sprintf("%s: %s of %s", d.Kind, t.Thing, t.Time(d.Place).Format(time.RFC3339Nano))
	}
}

func kindOf(missing, unvouched bool) Kind {
	switch {
	case missing && unvouched:
		return Altered
	case missing:
		return Missing
	default:
		return Added
	}
}

// entry is what one list says of one leaf.
type entry struct {
	receipt.Leaf
	number uint64
	act    receipt.Act
}

func byKey(a, b receipt.Leaf) int {
	if a.Place != b.Place {
		return cmp.Compare(a.Place, b.Place)
	}
	return cmp.Compare(a.Key, b.Key)
}

// judge compares some rows of a table with all that the lists say of their places.
func judge(table string, rows []receipt.Leaf, entries []entry, found func(Difference)) {
	slices.SortFunc(rows, byKey)
	slices.SortFunc(entries, func(a, b entry) int {
		if order := byKey(a.Leaf, b.Leaf); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.act, b.act))
	})
	d := Difference{Table: table}
	flush := func() {
		if len(d.missing)+len(d.unvouched) > 0 {
			d.Kind = kindOf(len(d.missing) > 0, len(d.unvouched) > 0)
			found(d)
			d.missing, d.unvouched = nil, nil
		}
	}
	var known versions
	for len(rows)+len(entries) > 0 {
		var key receipt.Leaf
		if len(entries) == 0 || len(rows) > 0 && byKey(rows[0], entries[0].Leaf) < 0 {
			key = rows[0]
		} else {
			key = entries[0].Leaf
		}
		if key.Place != d.Place {
			flush()
			d.Place = key.Place
		}
		for known = known[:0]; len(entries) > 0 && byKey(entries[0].Leaf, key) == 0; entries = entries[1:] {
			known = known.after(entries[0])
		}
		for ; len(rows) > 0 && byKey(rows[0], key) == 0; rows = rows[1:] {
			if known.index(rows[0]) < 0 {
				d.unvouched = append(d.unvouched, rows[0])
			} else {
				known.excuseThrough(rows[0].Version)
			}
		}
		for _, v := range known {
			if v.required {
				d.missing = append(d.missing, v.Leaf)
			}
		}
	}
	flush()
}

// versions is the genuine rows of one key. ClickHouse merges them into the highest, at a
// time of its own. So any may be there, and each required one must be, or one that replaces it.
type versions []version

type version struct {
	receipt.Leaf
	required bool
}

func (all versions) index(leaf receipt.Leaf) int {
	return slices.IndexFunc(all, func(v version) bool { return v.Leaf == leaf })
}

func (all versions) excuseThrough(highest uint64) {
	for i := range all {
		all[i].required = all[i].required && all[i].Version > highest
	}
}

// after applies an entry. Only a genuine row's removal excuses anything, so
// altering a row until an erasure takes it along still shows as a loss.
func (all versions) after(e entry) versions {
	i, written := all.index(e.Leaf), e.act == receipt.Stored || e.act == receipt.Attempted
	switch {
	case written && i < 0:
		return append(all, version{e.Leaf, e.act == receipt.Stored})
	case written:
		all[i].required = all[i].required || e.act == receipt.Stored
	case i >= 0:
		all.excuseThrough(e.Version)
		if e.act == receipt.Removed {
			return slices.Delete(all, i, i+1)
		}
	}
	return all
}
