package verify

import (
	"cmp"
	"context"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/schema"
)

const recordKey = "last_verify"

// LossRemedy is for differences whose rows have left the source.
const LossRemedy = "put those rows back in the source from a backup and run `wfarchive verify --repair`, or give them up with `wfarchive verify --accept-loss`"

// Record is what the runs so far have left in the archive.
type Record struct {
	// Last is the last run that finished, or nil.
	Last *Summary
	open []openRange
	// entries counts the differences that the last comparison of the directory left.
	entries int64
}

// storedRecord extends the summary that earlier releases stored, which has no Open.
type storedRecord struct {
	*Summary
	Open        []openRange `json:"open"`
	OpenEntries int64       `json:"openEntries"`
}

// Load reads the record.
func Load(ctx context.Context, a *archive.Archive) (Record, error) {
	stored, err := archive.LoadState[storedRecord](ctx, a, recordKey)
	if err != nil {
		return Record{}, err
	}
	if stored.Open == nil && stored.Summary != nil && stored.Unrepaired() > 0 {
		stored.Open = []openRange{{From: schema.AllMids.From, To: schema.AllMids.To, Count: stored.Unrepaired()}}
	}
	return Record{Last: stored.Summary, open: stored.Open, entries: stored.OpenEntries}, nil
}

func (r Record) save(ctx context.Context, a *archive.Archive) error {
	return a.SaveState(ctx, recordKey, storedRecord{r.Last, append([]openRange{}, r.open...), r.entries})
}

// Tally counts open differences, and gives the least range that holds them.
type Tally struct {
	Count int64
	Mids  schema.MidRange
}

// Open tallies the open differences that touch a range: those that a repair may
// close, and those whose rows the source no longer has.
func (r Record) Open(mids schema.MidRange) (repairable, lost Tally) {
	if r.entries > 0 && mids == schema.AllMids {
		repairable = Tally{r.entries, mids}
	}
	for _, open := range r.open {
		if open.mids().Overlap(mids).Empty() {
			continue
		}
		tally := &repairable
		if open.Gone {
			tally = &lost
		}
		if tally.Count == 0 {
			tally.Mids = open.mids()
		}
		tally.Count += open.Count
		tally.Mids = tally.Mids.Join(open.mids())
	}
	return repairable, lost
}

// AcceptLoss closes the differences that a run found lost. The audit log keeps what was given up.
func (v *Verifier) AcceptLoss(ctx context.Context, of *Summary) error {
	detail := rangeDetail(of.Lost.Mids)
	detail["rows"] = of.Lost.Count
	if err := v.Audit(ctx, "verify --accept-loss", detail); err != nil {
		return err
	}
	record, err := Load(ctx, v.Archive)
	if err != nil {
		return err
	}
	record.open = slices.DeleteFunc(record.open, func(r openRange) bool { return r.Gone && !r.mids().Overlap(of.Mids).Empty() })
	return record.save(ctx, v.Archive)
}

// maxFoundRanges bounds what one run stores. Past it, neighbours share a range.
const maxFoundRanges = 500

// openRange is differences that a run found and left. It closes only when a
// later run covers it and finds none.
//
// Finding none is not enough by itself, since a purge of the source makes every
// difference vanish. Say that mid 7 had a body and two timeline rows, and the
// archive lacked one row. The range then records From 7 and Rows 3. A later run
// that meets 3 rows under mid 7 has seen the row in question; one that meets 2
// has not, and the row is lost. Purges take the oldest rows first, so the first
// message stands for the range.
type openRange struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"`
	Count int64 `json:"count"`
	// Rows is 0 for the differences of a release that did not record where they were.
	Rows int64 `json:"rows"`
	// Missing means that rows only in the archive count towards Rows: the
	// source's delete of a missing row brings its last image.
	Missing bool `json:"missing"`
	// Gone means that a run has covered the range, and the source no longer had the rows.
	Gone bool `json:"gone"`
}

func (r openRange) mids() schema.MidRange { return schema.MidRange{From: r.From, To: r.To} }

// rowCounts are the rows under one mid.
type rowCounts struct{ inSource, onlyArchived int64 }

func (c rowCounts) evidence(missing bool) int64 {
	if missing {
		return c.inSource + c.onlyArchived
	}
	return c.inSource
}

// findings is what one run learns about open differences.
type findings struct {
	// met has the first mid of each range that was open when the run began.
	met   map[int64]rowCounts
	found []openRange
	// entries is what differs in the directory, or nil if that was not compared.
	entries *int64
}

func newFindings(open []openRange) *findings {
	f := &findings{met: map[int64]rowCounts{}}
	for _, r := range open {
		f.met[r.From] = rowCounts{}
	}
	return f
}

func (f *findings) meet(mid int64, rows rowCounts) {
	if _, wanted := f.met[mid]; wanted {
		f.met[mid] = rows
	}
}

func (f *findings) leave(differences []Difference) {
	for _, d := range differences {
		if last := len(f.found) - 1; last >= 0 && f.found[last].From == d.Mid {
			f.found[last].Count++
			continue
		}
		f.found = append(f.found, openRange{From: d.Mid, To: d.Mid + 1, Count: 1, Rows: d.rows.evidence(d.Missing), Missing: d.Missing})
	}
	for len(f.found) > maxFoundRanges {
		f.found = joinNeighbours(f.found)
	}
}

// joinNeighbours halves the ranges, across the narrowest gaps.
func joinNeighbours(ranges []openRange) (joined []openRange) {
	slices.SortFunc(ranges, func(a, b openRange) int { return cmp.Compare(a.From, b.From) })
	// As floats, since the distance between two mids can overflow.
	gaps := make([]float64, len(ranges)-1)
	for i := range gaps {
		gaps[i] = float64(ranges[i+1].From) - float64(ranges[i].To)
	}
	widest := slices.Sorted(slices.Values(gaps))[len(gaps)/2]
	for i, r := range ranges {
		if i == 0 || gaps[i-1] > widest {
			joined = append(joined, r)
			continue
		}
		last := &joined[len(joined)-1]
		last.To = max(last.To, r.To)
		last.Count += r.Count
	}
	return joined
}

// apply returns what is open after a run that covered some mids and compared some rows.
func (f *findings) apply(open []openRange, covered schema.MidRange, compared int64) (left []openRange) {
	found := slices.Clone(f.found)
	for _, r := range open {
		rows, known := f.met[r.From]
		// A range that another run opened meanwhile is not this run's to judge.
		judged := known && covered.Overlap(r.mids()) == r.mids()
		seen := rows.evidence(r.Missing) >= r.Rows && (r.Rows > 0 || compared > 0)
		if judged && seen {
			continue
		}
		var again int64
		found = slices.DeleteFunc(found, func(inner openRange) bool {
			within := r.mids().Overlap(inner.mids()) == inner.mids()
			if within {
				again += inner.Count
			}
			return within
		})
		r.Count = max(r.Count, again)
		if judged {
			r.Gone = again == 0
		}
		left = append(left, r)
	}
	return append(left, found...)
}
