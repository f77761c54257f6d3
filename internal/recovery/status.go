package recovery

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	statusKey = "backup_status"
	// overdueAfter leaves a large backup half a day to finish.
	overdueAfter = day + day/2
)

// Status is what any node can tell of the backups, with no access to them.
type Status struct {
	// Place is empty if no backups are made.
	Place string `json:"place,omitempty"`
	// Since is when the archive began to use it.
	Since time.Time `json:"since,omitzero"`
	// Last is the newest good backup, if there is one.
	Last *Backup `json:"last,omitempty"`
	// Count is of all that are kept. Oldest is how far back they reach, and so what erasures have yet to leave.
	Count  int       `json:"count"`
	Oldest time.Time `json:"oldest,omitzero"`
}

func (s Status) String() string {
	switch {
	case s.Place == "":
		return "none are made: set backup_url"
	case s.Last == nil:
		return "none yet in " + s.Place
	}
	return fmt.Sprintf("%s, in %s, which has %d since %s", s.Last.Began.Local().Format(time.DateTime), s.Place, s.Count, s.Oldest.Local().Format(time.DateOnly))
}

// LoadStatus returns what was last seen in the place.
func LoadStatus(ctx context.Context, a *archive.Archive) (Status, error) {
	return archive.LoadState[Status](clickhouse.Polling(ctx), a, statusKey)
}

// statusOf returns the saved status if it is of the keeper's place, and else a new one.
func (k *Keeper) statusOf(ctx context.Context) (s Status, saved bool, err error) {
	place := ""
	if k.Place != nil {
		place = k.Place.String()
	}
	if s, err = LoadStatus(ctx, k.Archive); err != nil || s.Place == place {
		return s, true, err
	}
	if k.Place == nil {
		return Status{}, false, nil
	}
	return Status{Place: place, Since: time.Now().UTC()}, false, nil
}

// notePlace starts the clock of a place that may never work, and stops that of one no longer in use.
func (k *Keeper) notePlace(ctx context.Context) error {
	s, saved, err := k.statusOf(ctx)
	if err != nil || saved {
		return err
	}
	return k.Archive.SaveState(ctx, statusKey, s)
}

func (t *turn) saveStatus(ctx context.Context) error {
	s, _, err := t.statusOf(ctx)
	if err != nil {
		return err
	}
	s.Last, s.Count, s.Oldest = nil, len(t.entries), time.Time{}
	if last := t.newest(func(e entry) bool { return e.Good() }); last != nil {
		s.Last = &last.Backup
	}
	if s.Count > 0 {
		s.Oldest = t.entries[s.Count-1].Began
	}
	return t.Archive.SaveState(ctx, statusKey, s)
}

// Troubles is empty where no backups are made, which doctor tells.
func (s Status) Troubles(now time.Time) (troubles []fault.Trouble) {
	since, message, last := s.Since, "no good backup has been made", ""
	if s.Last != nil {
		last = s.Last.Began.Format(time.RFC3339)
		since, message = s.Last.Began, "the last good backup is from "+last
	}
	if s.Place != "" && now.Sub(since) > overdueAfter {
		troubles = append(troubles, fault.Trouble{
			Code: fault.BackupOverdue, Stage: fault.Sink, Severity: fault.SeverityWarning, Message: message,
			Remedy: "run `wfarchive backup`, which makes one or says what is in the way", Values: fault.Values{"last": last},
		})
	}
	if s.Last != nil && s.Last.FilesLost > 0 {
		troubles = append(troubles, filesLost(*s.Last))
	}
	return troubles
}

func filesLost(b Backup) fault.Trouble {
	return fault.Trouble{
		Code: fault.BackupLacksFiles, Stage: fault.Sink, Severity: fault.SeverityFailure,
		Message: fmt.Sprintf("%d files are missing or damaged in the archive's store, and in no backup", b.FilesLost),
		Remedy:  "delete what is left of them, run `wfarchive files adopt` to fetch them again, and then `wfarchive backup`",
		Values:  fault.Values{"count": strconv.FormatInt(b.FilesLost, 10)},
	}
}

// Diagnose is doctor's check. It writes nothing. The archive is nil if there is none yet.
func Diagnose(ctx context.Context, url string, a *archive.Archive) fault.Finding {
	const check = "Backups"
	place, err := OpenPlace(url)
	if err != nil {
		return fault.FindingOf(check, err, "correct WFARCHIVE_BACKUP_URL")
	}
	if place == nil {
		if a != nil {
			if s, err := LoadStatus(ctx, a); err == nil && s.Place != "" {
				return fault.Finding{Check: check, Detail: "the sink makes them in " + s.Place}
			}
		}
		return fault.Finding{
			Check: check, Verdict: fault.Warning, Detail: "none are made, and once the source is purged the archive is the only copy",
			Fix: "set WFARCHIVE_BACKUP_URL to file:///folder on another disk, or to s3://key:secret@host/bucket/prefix",
		}
	}
	c, err := place.catalog(ctx)
	if err == nil && a != nil {
		var o ownership
		if o, err = (&Keeper{Archive: a, Place: place}).readOwnership(ctx); err == nil {
			err = o.obstacle(place)
		}
	}
	if err != nil {
		return fault.FindingOf(check, err, "check WFARCHIVE_BACKUP_URL, and that wfarchive may read and write there")
	}
	last := c.newest(func(e entry) bool { return e.Good() })
	if last == nil {
		finding := fault.Finding{Check: check, Detail: fmt.Sprintf("%s has none yet; the sink makes the first", place)}
		if a != nil {
			finding.Verdict, finding.Fix = fault.Warning, "wait for it, or run `wfarchive backup`"
		}
		return finding
	}
	return fault.Finding{Check: check, Detail: fmt.Sprintf("%d in %s, the last good one from %s", len(c.entries), place, last.Began.Local().Format(time.DateTime))}
}
