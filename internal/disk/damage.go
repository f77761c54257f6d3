package disk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/parts"
	"wfarchive/internal/stage"
)

const (
	damageKey = "damage"
	// salvageTime is how long a broken part outlasts retention and erasure, which cannot rewrite it.
	salvageTime = 30 * day

	// Remedy says how damage is dealt with.
	Remedy = "with backup_url set the sink mends this by itself if it can; otherwise, if the source still has those messages, run `wfarchive verify --repair` and then `wfarchive damage accept --yes`; " +
		"if it was purged, `wfarchive restore` the newest backup into a new database or data directory"
)

// ErrDamaged is the outcome of a command that found damage.
var ErrDamaged = errors.New("the archive is damaged")

// Damage is a part whose rows may be missing from its table. It stays on record
// until it is mended or an operator accepts it, even if the part's files go.
type Damage struct {
	Part
	// Noticed is zero until the active sink has recorded it.
	Noticed time.Time `json:"noticed,omitzero"`
}

// Dates returns the first and last day, in UTC, on which the part's rows can have
// been sent or made. The first is empty if they can be of any age.
func (d Damage) Dates() (first, last string) {
	last = time.Unix(d.Written, 0).UTC().Format(time.DateOnly)
	// Only bodies have partitions: a year each, and 0 for those with no conversation.
	if name, _ := parts.Parse(d.Folder); len(name.Partition) == len("2006") {
		return name.Partition + "-01-01", min(last, name.Partition+"-12-31")
	}
	return "", last
}

// Period words a range of days from Dates.
func Period(first, last string) string {
	if first == "" {
		return "up to " + last
	}
	return "from " + first + " to " + last
}

// inspection is what the servers and the record say.
type inspection struct {
	damage []Damage
	// broken is the damaged parts that are still on a disk, and spare the other detached ones.
	broken, spare []Part
	// repaired says that the record has damage which is no more.
	repaired bool
}

// Recorded lists the damage that the active sink has noticed. It costs one small query.
func Recorded(ctx context.Context, a *archive.Archive) ([]Damage, error) {
	return archive.LoadState[[]Damage](ctx, a, damageKey)
}

func inspect(ctx context.Context, a *archive.Archive) (s inspection, err error) {
	if s.damage, err = Recorded(ctx, a); err != nil {
		return s, err
	}
	recorded := func(p Part) bool { return slices.ContainsFunc(s.damage, func(d Damage) bool { return d.is(p) }) }
	if s.broken, s.spare, err = findDetached(ctx, a, recorded); err != nil {
		return s, err
	}
	for _, p := range s.broken {
		if !recorded(p) {
			s.damage = append(s.damage, Damage{Part: p})
		}
	}
	before := len(s.damage)
	s.damage = slices.DeleteFunc(s.damage, func(d Damage) bool { return slices.ContainsFunc(s.spare, d.is) })
	s.repaired = len(s.damage) < before
	return s, nil
}

// FindDamage lists the damage that nobody has accepted. It changes nothing.
func FindDamage(ctx context.Context, a *archive.Archive) ([]Damage, error) {
	s, err := inspect(ctx, a)
	return s.damage, err
}

// DamageTroubles gives one failure for each damaged table.
func DamageTroubles(ctx context.Context, a *archive.Archive) (troubles []fault.Trouble, err error) {
	all, err := FindDamage(ctx, a)
	slices.SortStableFunc(all, func(a, b Damage) int { return strings.Compare(a.Table, b.Table) })
	for len(all) > 0 {
		table, count := all[0].Table, 0
		first, last := all[0].Dates()
		for ; count < len(all) && all[count].Table == table; count++ {
			from, to := all[count].Dates()
			first, last = min(first, from), max(last, to)
		}
		all = all[count:]
		troubles = append(troubles, fault.Trouble{
			Code: fault.DamagedParts, Stage: fault.ClickHouse, Severity: fault.SeverityFailure, Remedy: Remedy,
			Message: fmt.Sprintf("rows of %s dated %s may be missing, since ClickHouse set aside %d of its parts as broken", table, Period(first, last), count),
			Values:  fault.Values{"table": table, "count": strconv.Itoa(count), "from": first, "to": last},
		})
	}
	return troubles, err
}

// RefuseIfDamaged returns nil only if the archive is known to have no damage.
func RefuseIfDamaged(ctx context.Context, a *archive.Archive) error {
	troubles, err := DamageTroubles(ctx, a)
	if err != nil {
		return fmt.Errorf("cannot tell whether the archive is damaged, so run `wfarchive doctor`: %w", err)
	}
	if len(troubles) > 0 {
		return fmt.Errorf("%w: %s", ErrDamaged, troubles[0])
	}
	return nil
}

// Accept deletes these damaged parts, and takes them off the record.
func Accept(ctx context.Context, a *archive.Archive, accepted []Damage) error {
	s, err := inspect(ctx, a)
	if err != nil {
		return err
	}
	isAccepted := func(p Part) bool { return slices.ContainsFunc(accepted, func(d Damage) bool { return d.is(p) }) }
	if err := dropDetached(ctx, a, slices.DeleteFunc(s.broken, func(p Part) bool { return !isAccepted(p) })); err != nil {
		return err
	}
	return a.SaveState(ctx, damageKey, slices.DeleteFunc(s.damage, func(d Damage) bool { return isAccepted(d.Part) }))
}

// review records damage before it deletes any of it.
func review(ctx context.Context, a *archive.Archive, now time.Time) error {
	s, err := inspect(ctx, a)
	if err != nil {
		return err
	}
	changed := s.repaired
	var overdue []Part
	for i, d := range s.damage {
		if d.Noticed.IsZero() {
			s.damage[i].Noticed = now
			changed = true
		} else if now.Sub(d.Noticed) > salvageTime && slices.ContainsFunc(s.broken, d.is) {
			overdue = append(overdue, d.Part)
		}
	}
	if changed {
		if err := a.SaveState(ctx, damageKey, s.damage); err != nil {
			return err
		}
	}
	if len(overdue) > 0 {
		// An archive that removes nothing keeps a broken part, which may be the only copy.
		if removal, err := a.LastRemoval(ctx); err != nil {
			return err
		} else if removal != "" {
			s.spare = append(s.spare, overdue...)
		}
	}
	return dropDetached(ctx, a, s.spare)
}

// Review records damage, and deletes the detached parts that are of no use.
func Review(ctx context.Context, a *archive.Archive) error { return review(ctx, a, time.Now()) }

// DamageJob repeats Review.
func DamageJob(a *archive.Archive) stage.Job {
	return stage.Job{Name: "review_detached_parts", Every: reviewInterval, Harm: "parts that were set aside stay on the disk",
		Run: func(ctx context.Context) error { return Review(ctx, a) }}
}
