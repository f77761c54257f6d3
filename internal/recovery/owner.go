package recovery

import (
	"context"
	"errors"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/fault"
	"wfarchive/internal/media/store"
	"wfarchive/internal/progress"
)

// One archive writes to a place. A trial that was restored from it must not add its decisions
// there, and an empty archive must not rotate away the only copy of what was purged.

// bindingKey is in every backup, so a restored archive knows the place that it came from.
const bindingKey = "backup_place"

// label says whose a place is.
type label struct {
	// First is the archive that began to use it, and so is the place's id. Owner writes there now.
	First string    `json:"first"`
	Owner string    `json:"owner"`
	Since time.Time `json:"since"`
}

// binding is the place that an archive last used.
type binding struct{ First, Place string }

// ownership is what the place and the archive say of each other. Its label is nil if the place is new.
type ownership struct {
	id    string
	label *label
	bound binding
}

func (k *Keeper) readOwnership(ctx context.Context) (o ownership, err error) {
	if o.id, err = k.Archive.ID(ctx); err != nil {
		return o, err
	}
	if o.bound, err = archive.LoadState[binding](ctx, k.Archive, bindingKey); err != nil {
		return o, err
	}
	if o.label, err = readJSON[label](ctx, k.Place, labelName); errors.Is(err, store.ErrDamaged) {
		err = fault.BackupPlace.Haltf("delete that file, and run `wfarchive backup --start-over`", "%v", err)
	}
	return o, err
}

// descends reports whether the archive wrote the place's backups, or was restored from one.
func (o ownership) descends() bool {
	return o.label != nil && (o.label.Owner == o.id || o.label.First == o.bound.First)
}

// obstacle says why the archive may not write to the place.
func (o ownership) obstacle(p *Place) error {
	switch {
	case o.label == nil && o.bound.Place == p.String():
		return fault.BackupPlace.Haltf("mount or copy them there; if they are lost, run `wfarchive backup --start-over`", "%s no longer holds this archive's backups", p)
	case o.label == nil, o.label.Owner == o.id:
		return nil
	case o.descends():
		return fault.BackupPlace.Haltf("if this one is the real archive now, run `wfarchive promote` with the same backup_url; for a trial, unset backup_url",
			"%s belongs to another archive, from which this one was restored or which has replaced it", p)
	}
	return fault.BackupPlace.Haltf("name an empty place in WFARCHIVE_BACKUP_URL, or `wfarchive restore` those backups into a new database",
		"%s holds the backups of another archive", p)
}

// claim comes before every write to the place. It labels one that is new.
func (k *Keeper) claim(ctx context.Context) (*label, error) {
	o, err := k.readOwnership(ctx)
	if err == nil {
		err = o.obstacle(k.Place)
	}
	if err != nil {
		return nil, err
	}
	if o.label == nil {
		o.label = &label{First: o.id, Owner: o.id}
		if o.label.Since, err = k.Archive.Now(ctx); err != nil {
			return nil, err
		}
		if err := k.Place.writeJSON(ctx, labelName, o.label); err != nil {
			return nil, err
		}
	}
	if now := (binding{o.label.First, k.Place.String()}); now != o.bound {
		err = k.Archive.SaveState(ctx, bindingKey, now)
	}
	return o.label, err
}

// StartOver lets the archive use a place that has lost its backups.
func (k *Keeper) StartOver(ctx context.Context) error {
	if k.Place == nil {
		return ErrNoPlace
	}
	o, err := k.readOwnership(ctx)
	if err != nil || o.label != nil {
		return err
	}
	return k.Archive.SaveState(ctx, bindingKey, binding{})
}

// TakeOver makes a restored archive the one that writes to the place which it came from.
func (k *Keeper) TakeOver(ctx context.Context, report progress.Func) error {
	if k.Place == nil {
		return nil
	}
	o, err := k.readOwnership(ctx)
	if err != nil || o.label == nil || o.label.Owner == o.id {
		return err
	}
	if !o.descends() {
		report.Note("backups_not_taken_over", "No backup is made of it yet: %v.", o.obstacle(k.Place))
		return nil
	}
	// The former owner may have decided more since the restore.
	if _, err := k.Place.restoreDecisions(ctx, k.Archive); err != nil {
		return err
	}
	o.label.Owner = o.id
	if err := k.Place.writeJSON(ctx, labelName, o.label); err != nil {
		return err
	}
	report.Note("backups_taken_over", "Its backups go to %s from now on.", k.Place)
	return nil
}
