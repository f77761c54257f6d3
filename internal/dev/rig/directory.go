package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/schema"
)

// Directory holds the states that each row has had, oldest first.
type Directory = map[store.EntryKey][]store.Entry

// ArchivedDirectory reads an archive's history in the simulator's terms.
func ArchivedDirectory(ctx context.Context, from *archive.Archive) (Directory, error) {
	history := Directory{}
	err := from.EachEntry(ctx, func(e *schema.Entry) error {
		key := store.EntryKey{Kind: e.Kind.Word(), ID: e.Id, Member: e.Member}
		state := store.Entry{
			Name: e.Name, Login: e.Login, Owner: e.Owner, Type: e.Type, Super: e.SuperGroup, SharesHistory: e.HistoryMessage,
			Destroyed: e.Ended && e.Kind == schema.Entry_USER, Deleted: e.DeletedAt != 0,
		}
		if e.Kind == schema.Entry_MEMBER {
			state.Joined = e.JoinedAt
		}
		history[key] = slices.Compact(append(history[key], state))
		return nil
	}, "directory FINAL ORDER BY version")
	return history, err
}

// DiffDirectory fails unless an archive holds every state, in order, that the simulator's
// directory has had since it was as in atCopy, and no other.
func DiffDirectory(ctx context.Context, from *archive.Archive, atCopy, now Directory) (states int, err error) {
	archived, err := ArchivedDirectory(ctx, from)
	if err != nil {
		return 0, err
	}
	var differences []error
	for key, all := range now {
		want := all[max(len(atCopy[key])-1, 0):]
		if want[0].Deleted {
			want = want[1:]
		}
		if !slices.Equal(want, archived[key]) {
			differences = append(differences, fmt.Errorf("%v: want %+v, got %+v", key, want, archived[key]))
		}
		states += len(want)
		delete(archived, key)
	}
	if len(archived) > 0 {
		differences = append(differences, fmt.Errorf("only the archive has %v", slices.Collect(maps.Keys(archived))))
	}
	return states, errors.Join(differences[:min(len(differences), 10)]...)
}
