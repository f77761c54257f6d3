package rules

import (
	"slices"
	"sort"
	"time"

	"wfarchive/schema"
)

// release frees the mids below a bound from one moment up to another.
type release struct{ from, until, below int64 }

// Releases says what was free to purge when. It is asked for every purged row
// that is read, on a site that may release each night.
type Releases struct {
	// lasting is in order of time, and each reaches further than the one before.
	lasting []release
	revoked []release
}

// NewReleases picks the releases out of the decisions.
func NewReleases(decisions []*schema.Decision) *Releases {
	r, revokedAt := new(Releases), RevokedAt(decisions)
	for _, d := range InOrder(OfKind(decisions, schema.Decision_RELEASE)) {
		added := release{from: d.At, until: revokedAt[d.Id], below: schema.FirstMid(time.UnixMilli(d.Until))}
		switch {
		case added.until != 0:
			r.revoked = append(r.revoked, added)
		case len(r.lasting) == 0 || added.below > r.lasting[len(r.lasting)-1].below:
			r.lasting = append(r.lasting, added)
		}
	}
	return r
}

// Below returns the lowest mid that no release in force covers. It is 0 if there is none.
func (r *Releases) Below() int64 {
	if len(r.lasting) == 0 {
		return 0
	}
	return r.lasting[len(r.lasting)-1].below
}

// Cover reports whether a message was free to purge at a time in Unix milliseconds.
func (r *Releases) Cover(mid, at int64) bool {
	begun := sort.Search(len(r.lasting), func(i int) bool { return r.lasting[i].from > at })
	if begun > 0 && mid < r.lasting[begun-1].below {
		return true
	}
	return slices.ContainsFunc(r.revoked, func(was release) bool { return was.from <= at && at < was.until && mid < was.below })
}
