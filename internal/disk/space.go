// Package disk looks after ClickHouse's files: the space that is left for them,
// and the parts that ClickHouse has set aside as broken.
package disk

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
)

const (
	historyKey     = "disk_history"
	sampleInterval = time.Hour
	// A whole week evens out weekends. Under minHistory, one large file would look like a trend.
	maxHistory = 7 * day
	minHistory = 6 * time.Hour

	warningDays = 30
	day         = 24 * time.Hour
)

// Outlook is one server's disk, and how long it will last.
type Outlook struct {
	archive.Space
	// DaysLeft is the time until the reserve is reached. It is nil unless the disk is seen to be filling.
	DaysLeft *float64 `json:"daysLeft,omitempty"`
}

// sample is what a server's disk held at one time, whichever program put it there.
type sample struct {
	Server      string
	At          time.Time
	Total, Used int64
}

func used(s archive.Space) int64 { return s.Total - s.Free - s.Borrowed }

// Outlooks measures each server's disk.
func Outlooks(ctx context.Context, a *archive.Archive) ([]Outlook, error) {
	all, err := a.Space(ctx)
	if err != nil {
		return nil, err
	}
	history, err := archive.LoadState[[]sample](ctx, a, historyKey)
	if err != nil {
		return nil, err
	}
	var outlooks []Outlook
	for _, s := range all {
		outlooks = append(outlooks, Outlook{Space: s, DaysLeft: daysLeft(s, history, time.Now())})
	}
	return outlooks, nil
}

func daysLeft(s archive.Space, history []sample, now time.Time) *float64 {
	if s.Full() {
		return new(0.0)
	}
	// Samples of a disk of quite another size came with a backup from elsewhere, or were taken before it was enlarged.
	oldest := slices.IndexFunc(history, func(old sample) bool {
		return old.Server == s.Server && max(old.Total-s.Total, s.Total-old.Total) < s.Total/10
	})
	if oldest < 0 {
		return nil
	}
	growth, span := used(s)-history[oldest].Used, now.Sub(history[oldest].At)
	if growth <= 0 || span < minHistory {
		return nil
	}
	perDay := float64(growth) / (span.Hours() / day.Hours())
	return new(float64(s.Free-s.Reserve) / perDay)
}

func noteSpace(ctx context.Context, a *archive.Archive, all []archive.Space, now time.Time) error {
	history, err := archive.LoadState[[]sample](ctx, a, historyKey)
	if err != nil || len(all) == 0 || len(history) > 0 && now.Sub(history[len(history)-1].At).Abs() < sampleInterval {
		return err
	}
	history = slices.DeleteFunc(history, func(old sample) bool { return now.Sub(old.At) > maxHistory || old.At.After(now) })
	for _, s := range all {
		history = append(history, sample{Server: s.Server, At: now.Truncate(time.Second), Total: s.Total, Used: used(s)})
	}
	return a.SaveState(ctx, historyKey, history)
}

// Trouble is nil while the disk has room.
func (o Outlook) Trouble() *fault.Trouble {
	soon := o.DaysLeft != nil && *o.DaysLeft < warningDays
	if !soon && o.Free-o.Reserve > max(o.Reserve, o.Total/20) {
		return nil
	}
	trouble := &fault.Trouble{
		Code: fault.DiskLow, Stage: fault.ClickHouse, Severity: fault.SeverityWarning, Remedy: archive.MoreSpace,
		Message: fmt.Sprintf("%s has %s free, and archiving stops at its reserve of %s", o.Disk(), archive.Gigabytes(o.Free), archive.Gigabytes(o.Reserve)),
		Values:  fault.Values{"server": o.Server, "freeBytes": strconv.FormatInt(o.Free, 10), "reserveBytes": strconv.FormatInt(o.Reserve, 10)},
	}
	if o.Full() {
		trouble.Code, trouble.Severity = fault.DiskFull, fault.SeverityFailure
	} else if o.DaysLeft != nil {
		trouble.Values["daysLeft"] = fmt.Sprintf("%.0f", *o.DaysLeft)
		trouble.Message += ", in about " + trouble.Values["daysLeft"] + " days"
	}
	return trouble
}

// reviewInterval is well within the time for which a server keeps the parts that can vouch for a broken one.
const reviewInterval = 15 * time.Second

// SpaceJob notes how fast the disks fill, and pauses merges on one that is full.
func SpaceJob(a *archive.Archive) stage.Job {
	return stage.Job{Name: "watch_disk", Every: reviewInterval, Harm: "the days left on the disk are not known", Run: func(ctx context.Context) error {
		all, err := a.Space(ctx)
		if err != nil {
			return err
		}
		if err := pauseMerges(ctx, a, all); err != nil {
			return err
		}
		return noteSpace(ctx, a, all, time.Now())
	}}
}

// mergeLimit at one byte lets no merge start. SYSTEM STOP MERGES would also stop the rewrites that free space.
const mergeLimit = "max_bytes_to_merge_at_max_space_in_pool"

// minFree is the space under which tables are left alone. ClickHouse would write their definitions
// without asking for room, and a failed write ends the embedded engine. It starts next to no merge then.
const minFree = 4 << 20

// pauseMerges keeps the large tables' merges out of a full disk's reserve, and lets them go on elsewhere.
func pauseMerges(ctx context.Context, a *archive.Archive, all []archive.Space) error {
	return a.EachServer(ctx, func(server string, conn *clickhouse.Client) error {
		i := slices.IndexFunc(all, func(s archive.Space) bool { return s.Server == server })
		if i < 0 || all[i].Free < minFree {
			return nil
		}
		full := all[i].Full()
		change := " RESET SETTING " + mergeLimit
		if full {
			change = " MODIFY SETTING " + mergeLimit + " = 1"
		}
		var tables []string
		err := conn.QueryRow(ctx, `SELECT groupArray(name) FROM system.tables
			WHERE database = currentDatabase() AND name IN (?, ?) AND match(engine_full, ?) != ?`,
			a.Local("bodies"), a.Local("timelines"), mergeLimit+` = 1\b`, full).Scan(&tables)
		if err != nil {
			return err
		}
		for _, table := range tables {
			if err := conn.Exec(ctx, "ALTER TABLE "+table+change); err != nil {
				return err
			}
		}
		return nil
	})
}
