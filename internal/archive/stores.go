package archive

import "slices"

// Store is a table that backups copy.
type Store struct {
	Table string
	Kind  StoreKind
	// Personal stores tell of messages or their people, so retention and erasure reach them.
	Personal bool
}

// StoreKind orders a backup, so that it can run beside the writers. Whatever says that work is done is copied
// before the tables that the work fills, and the record of a removal after the tables that it empties.
type StoreKind int

// The kinds, in the order of a backup.
const (
	Positions StoreKind = iota - 2
	Queue
	Contents
	Records
)

// Stores is the one list that removal and backup walk. A new table belongs here, or in NotStores.
//
// Removal goes in this order. Bodies go before the timeline rows that tie them to
// people, so that a hold placed in between finds all that is left of its person.
var Stores = []Store{
	{Table: "bodies", Personal: true},
	{Table: "watch_flags", Personal: true},
	{Table: "dead_letters", Kind: Queue, Personal: true},
	{Table: "unplaced", Kind: Queue, Personal: true},
	{Table: "timelines", Personal: true},
	{Table: "clears", Personal: true},
	{Table: "clear_candidates", Kind: Queue, Personal: true},
	{Table: "directory", Personal: true},
	// Personal too, but a pass leaves it to the job that deletes the files: see removal.WithFilesToRemove.
	{Table: "message_files"},
	{Table: "sweeps"}, {Table: "purges"}, {Table: "old_deletes"}, {Table: "departures"}, {Table: "removal_plans"},
	{Table: "archive_progress", Kind: Positions}, {Table: "state", Kind: Positions},
	{Table: "ledger", Kind: Records}, {Table: "audit_log", Kind: Records},
	{Table: "removal_notes", Kind: Records}, {Table: "spared_notes", Kind: Records},
	{Table: "seals", Kind: Records},
}

// NotStores says of each other table why neither removal nor backup needs it.
var NotStores = map[string]string{
	"changes":    "only running caches have a use for it, and it holds hashes and mids for an hour",
	"migrations": "a restore runs the migrations itself",
	"old_bodies": "it is empty once the upgrade has ended, and no backup is taken before",
}

// KindOf gives Contents for a table that only an earlier release has.
func KindOf(table string) StoreKind {
	if i := slices.IndexFunc(Stores, func(s Store) bool { return s.Table == table }); i >= 0 {
		return Stores[i].Kind
	}
	return Contents
}
