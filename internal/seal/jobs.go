package seal

import (
	"context"
	"errors"
	"time"

	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
)

const (
	lookInterval = 30 * time.Second
	// sealAfter leaves room, within ten minutes, for the look and the work.
	sealAfter = 4 * time.Minute
	// An idle archive's chain is held against its heads this often.
	headsInterval = time.Hour

	checkInterval = 7 * 24 * time.Hour
	// While findings are open, the check comes again this soon.
	recheckInterval = 24 * time.Hour
)

// Jobs returns the active sink's work on seals.
func (s *Sealer) Jobs() []stage.Job {
	var sealed time.Time
	looked := false
	return []stage.Job{
		{Name: "seal", Every: lookInterval, Harm: "new rows are not sealed", Run: func(ctx context.Context) error {
			if time.Since(sealed) < headsInterval {
				if due, err := s.receiptsDue(ctx); err != nil || !due {
					return err
				}
			}
			sealed = time.Time{}
			if err := s.Seal(ctx); err != nil {
				return err
			}
			sealed = time.Now()
			return s.announceLostHeads(ctx)
		}},
		{Name: "check_seals", Every: time.Hour, Harm: "the archive is not checked against its seals", Run: func(ctx context.Context) error {
			// A sink that has just started may still be catching up with a restored archive's seals.
			if !looked {
				looked = true
				return nil
			}
			return s.checkIfDue(ctx)
		}},
	}
}

func (s *Sealer) receiptsDue(ctx context.Context) (bool, error) {
	if s.Archive.Receipts.Key == nil {
		return false, nil
	}
	return clickhouse.One[bool](clickhouse.Polling(ctx), s.Archive, "SELECT toBool(max(age('second', stored_at, now64(3))) >= ? OR sum(leaves) >= ?) FROM seals WHERE "+
		s.Archive.Receipts.Own(receipt.Receipt), int(sealAfter.Seconds()), roundLeaves)
}

// announceLostHeads does not leave a dropped end of the chain to next week's check.
func (s *Sealer) announceLostHeads(ctx context.Context) error {
	if !s.lostHead.Swap(false) {
		return nil
	}
	_, err := s.compare(ctx, Check{Only: []string{Seals}})
	return err
}

func (s *Sealer) checkIfDue(ctx context.Context) error {
	r, err := ReadRecord(ctx, s.Archive)
	interval := checkInterval
	if len(r.Open) > 0 {
		interval = recheckInterval
	}
	if err != nil || time.Since(r.Finished) < interval {
		return err
	}
	_, err = s.Check(ctx, Check{Gentle: true, Resume: "check_job"})
	// The job seal tells of a key that is wrong, and doctor of one that is not set.
	if halt, halted := errors.AsType[*fault.Halt](err); halted && halt.Code == fault.SealKey || errors.Is(err, ErrNoKey) {
		return nil
	}
	return err
}
