// Package verify compares a source with its archive by content, while both are
// being written, repairs what differs, and releases what is safe to purge.
package verify

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/auditlog"
	"wfarchive/internal/progress"
	"wfarchive/internal/site"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	// maxSuspects bounds the memory for findings that await a second look.
	maxSuspects = 1_000_000
	// A row that changes during this many looks is being written, not lost.
	maxLooks = 4
	// maxExactCount keeps the rows that are only counted from outweighing those that are compared.
	maxExactCount = 10_000_000
	// clockSlack covers IM servers whose clocks run ahead of the database's.
	clockSlack      = 2 * time.Second
	bodilessSamples = 10
	// saveTimeout lets an interrupted run record what it found.
	saveTimeout = 10 * time.Second
)

// Summary is the outcome of one run.
type Summary struct {
	Mids     schema.MidRange `json:"-"`
	Finished time.Time       `json:"finished"`
	// Rows counts the source rows compared.
	Rows int64 `json:"rows"`
	// Entries counts those of the directory, apart. Its differences count with the rest.
	Entries int64 `json:"entries"`
	// Filtered does the same for those that the word filter caught.
	Filtered  int64 `json:"filtered"`
	Missing   int64 `json:"missing"`
	Differing int64 `json:"differing"`
	Repaired  int64 `json:"repaired"`
	// Changing counts rows that the source rewrote during every look.
	Changing int64 `json:"changing"`
	// OnlyArchived counts rows that the source has deleted or purged.
	OnlyArchived int64 `json:"onlyArchived"`
	// RoughlyCounted is the part of OnlyArchived that is only an upper bound.
	RoughlyCounted int64 `json:"roughlyCounted"`
	// Removed counts source rows that retention or an erasure has taken out of the archive.
	Removed int64 `json:"removed"`
	// Bodiless counts messages whose body neither side has; BodilessMids are the first.
	Bodiless     int64   `json:"bodiless"`
	BodilessMids []int64 `json:"-"`
	// Odd counts messages with an empty id or an impossible mid. They are compared like any other.
	Odd int64 `json:"odd"`
	// Stalled says that the pipeline was not running, so recent rows may only be late.
	Stalled bool `json:"stalled"`
	// Reached is the mid below which all is compared.
	Reached int64 `json:"-"`
	// Elsewhere counts the differences of earlier runs that this one left open,
	// and Lost those in its range whose rows the source no longer has.
	Elsewhere int64 `json:"-"`
	Lost      Tally `json:"-"`
}

// Unrepaired counts the differences that are still there.
func (s *Summary) Unrepaired() int64 { return s.Missing + s.Differing - s.Repaired }

func (s *Summary) noteBodiless(mid int64) {
	s.Bodiless++
	if len(s.BodilessMids) < bodilessSamples {
		s.BodilessMids = append(s.BodilessMids, mid)
	}
}

// Verifier makes one run at a time.
type Verifier struct {
	Source  ingest.Source
	Archive *archive.Archive
	// Directory, if set, opens the database that has the directory in place of the source.
	Directory func(context.Context) (ingest.OptionalSource, error)
	// Stream is nil if none is set. A plain comparison can do without it.
	Stream  Stream
	Workers int
	Audit   auditlog.Func
	// Seal seals all that is stored. Only a release needs it.
	Seal func(context.Context) error
	// Found is told each confirmed difference.
	Found    func(Difference)
	Progress progress.Func

	// write, if set, makes this a repair. It stores events durably.
	write func(context.Context, *schema.Batch) error
	// stalled spares the wait for a pipeline that is known to be halted.
	stalled  bool
	summary  Summary
	findings *findings
}

// Stream is both ends of one.
type Stream interface {
	stream.Reader
	stream.Writer
}

// Compare checks a range of mids. The summary, if there is one, says how far it came, also after an error.
func (v *Verifier) Compare(ctx context.Context, mids schema.MidRange) (*Summary, error) {
	if err := site.Check(ctx, v.Source, v.Stream, v.Archive); err != nil {
		return nil, err
	}
	return v.run(ctx, mids)
}

func (v *Verifier) run(ctx context.Context, mids schema.MidRange) (*Summary, error) {
	v.summary = Summary{Mids: mids, Reached: mids.From, Stalled: v.stalled}
	before, err := Load(ctx, v.Archive)
	if err != nil {
		return &v.summary, err
	}
	v.findings = newFindings(before.open)
	err = v.compareAll(ctx, mids)
	if err == nil {
		v.summary.Finished, v.summary.Reached = time.Now().UTC(), mids.To
	} else if len(v.findings.found) == 0 && len(before.open) == 0 && v.findings.entries == nil {
		return &v.summary, err
	}
	return &v.summary, errors.Join(err, v.record(ctx))
}

// record stores the outcome, also of a run that was cut short.
func (v *Verifier) record(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	// Read again, since another run may have ended meanwhile.
	record, err := Load(ctx, v.Archive)
	if err != nil {
		return err
	}
	s := &v.summary
	record.open = v.findings.apply(record.open, schema.MidRange{From: s.Mids.From, To: s.Reached}, s.Rows)
	if v.findings.entries != nil {
		record.entries = *v.findings.entries
	}
	if !s.Finished.IsZero() {
		record.Last = s
	}
	_, s.Lost = record.Open(s.Mids)
	repairable, lost := record.Open(schema.AllMids)
	s.Elsewhere = repairable.Count + lost.Count - s.Lost.Count - s.Unrepaired()
	return record.save(ctx, v.Archive)
}

func (v *Verifier) compareAll(ctx context.Context, mids schema.MidRange) error {
	asked := time.Now()
	began, err := v.catchUp(ctx, v.write == nil)
	if err != nil {
		return err
	}
	// The directory has no dates.
	if mids == schema.AllMids {
		if err := v.compareDirectory(ctx); err != nil {
			return err
		}
	}
	// What is sent from now on cannot be in the archive as it is about to be read.
	// Either clock may be slow, so now is the later of them.
	present := min(max(schema.FirstMid(began.Add(clockSlack)), schema.FirstMid(asked), mids.From), mids.To)
	if err := v.compare(ctx, schema.MidRange{From: mids.From, To: present}); err != nil {
		return err
	}
	// A server with a wrong clock may have dated messages in the future.
	future := max(schema.FirstMid(time.Now().Add(time.Minute)), present)
	return v.compare(ctx, schema.MidRange{From: future, To: mids.To})
}

func (v *Verifier) compare(ctx context.Context, mids schema.MidRange) error {
	if mids.From >= mids.To {
		return nil
	}
	// Most of an old archive is older than anything in the source, and is only counted.
	oldest, found, err := v.Source.NextMid(ctx, nil, mids)
	if err != nil {
		return err
	}
	if !found {
		oldest = mids.To
	}
	purged, exact, err := Read(v.Archive).CountRows(ctx, schema.MidRange{From: mids.From, To: oldest}, maxExactCount)
	if !exact {
		v.summary.RoughlyCounted += purged
	}
	v.summary.OnlyArchived += purged
	if err != nil || !found {
		return err
	}
	estimate, err := v.Source.EstimateRows(ctx, nil)
	if err != nil {
		return err
	}
	v.Progress.Step("read_archive", "reading the archive")
	doubts := newSuspects()
	return v.pass(ctx, []schema.MidRange{{From: oldest, To: mids.To}}, estimate, &v.summary, func(chunk schema.MidRange, differences []Difference) error {
		v.Progress.Count("compare", v.summary.Rows, max(estimate, v.summary.Rows), "compared %d of about %d rows, up to %s", v.summary.Rows, max(estimate, v.summary.Rows),
			schema.MidTime(min(chunk.To, schema.FirstMid(time.Now()))).Format(time.DateOnly))
		doubts.add(differences)
		if len(doubts.identities) >= maxSuspects || chunk.To == mids.To {
			if err := v.confirm(ctx, doubts); err != nil {
				return err
			}
			doubts = newSuspects()
		}
		if len(doubts.identities) == 0 {
			v.summary.Reached = chunk.To
		}
		return nil
	})
}

// suspects are differences seen once, which may only be changes on their way.
type suspects struct {
	identities map[uint64]bool
	ranges     []schema.MidRange
}

var identitySeed = maphash.MakeSeed()

func newSuspects() *suspects { return &suspects{identities: map[uint64]bool{}} }

func (s *suspects) add(differences []Difference) {
	if len(differences) == 0 {
		return
	}
	for _, difference := range differences {
		s.identities[difference.identity()] = true
	}
	s.ranges = append(s.ranges, schema.MidRange{From: differences[0].Mid, To: differences[len(differences)-1].Mid + 1})
}

// confirm lets the archive catch up and looks again. A difference is real if
// the source's row was the same before the wait and after it.
func (v *Verifier) confirm(ctx context.Context, doubts *suspects) error {
	confirmed := map[uint64]bool{}
	for look := 1; len(doubts.ranges) > 0; look++ {
		if look == maxLooks {
			v.summary.Changing += int64(len(doubts.identities))
			return nil
		}
		if _, err := v.catchUp(ctx, false); err != nil {
			return err
		}
		v.Progress.Step("look_again", "looking again at %d rows", len(doubts.identities))
		next := newSuspects()
		err := v.pass(ctx, doubts.ranges, 0, new(Summary), func(_ schema.MidRange, differences []Difference) error {
			var real, doubtful []Difference
			for _, difference := range differences {
				switch identity := difference.identity(); {
				case confirmed[identity]:
				case doubts.identities[identity]:
					real = append(real, difference)
					confirmed[identity] = true
				default:
					doubtful = append(doubtful, difference)
				}
			}
			next.add(doubtful)
			return v.report(ctx, real)
		})
		if err != nil {
			return err
		}
		doubts = next
	}
	return nil
}

func (v *Verifier) count(difference Difference) {
	v.Found(difference)
	if difference.Missing {
		v.summary.Missing++
	} else {
		v.summary.Differing++
	}
}

func (v *Verifier) report(ctx context.Context, differences []Difference) error {
	for _, difference := range differences {
		v.count(difference)
	}
	left, err := v.repair(ctx, differences)
	v.summary.Repaired += int64(len(differences) - len(left))
	v.findings.leave(left)
	return err
}

// repair returns the differences that are still there.
func (v *Verifier) repair(ctx context.Context, differences []Difference) (left []Difference, err error) {
	if v.write == nil {
		return differences, nil
	}
	repairs := new(schema.Batch)
	var damaged []*schema.Body
	for _, difference := range differences {
		repair := new(schema.Batch)
		if difference.body != nil {
			repair.Bodies = []*schema.Body{difference.body}
		} else {
			repair.Deliveries = []*schema.Delivery{difference.delivery}
		}
		// A row that can never be stored stays a difference.
		if _, flaw := repair.TakeInvalid(); flaw != nil {
			left = append(left, difference)
		}
		repairs.Append(repair)
		repairs.Bodies = append(repairs.Bodies, difference.earlier...)
		if difference.damaged {
			damaged = append(damaged, difference.body)
		}
	}
	_, _ = repairs.TakeInvalid()
	if repairs.Empty() {
		return left, nil
	}
	if err := v.write(ctx, repairs); err != nil {
		return differences, err
	}
	if err := Read(v.Archive).RemoveSuperseded(ctx, damaged); err != nil {
		return differences, err
	}
	return left, nil
}
