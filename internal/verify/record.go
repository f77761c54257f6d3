package verify

import (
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
}

// storedRecord extends the summary that earlier releases stored, which has no Open.
type storedRecord struct {
	*Summary
	Open []openRange `json:"open"`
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
	return Record{Last: stored.Summary, open: stored.Open}, nil
}

func (r Record) save(ctx context.Context, a *archive.Archive) error {
	return a.SaveState(ctx, recordKey, storedRecord{r.Last, append([]openRange{}, r.open...)})
}

// Tally counts open differences, and gives the least range that holds them.
type Tally struct {
	Count int64
	Mids  schema.MidRange
}

// Open tallies the open differences that touch a range: those that a repair may
// close, and those whose rows the source no longer has.
func (r Record) Open(mids schema.MidRange) (repairable, lost Tally) {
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
