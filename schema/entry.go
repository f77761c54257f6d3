package schema

import (
	"regexp"
	"strings"

	"wfarchive/schema/wildfire"
)

// The whole directory shares a partition, so that a CopyEnd comes after its entries.
var directoryKey = RecordKey{Name: "directory"}

func (*Entry) recordKey() RecordKey   { return directoryKey }
func (*CopyEnd) recordKey() RecordKey { return directoryKey }

const entryOverhead = 192

// Footprint estimates the memory that the entry holds, for bounding queues.
func (e *Entry) Footprint() int {
	return entryOverhead + len(e.Id) + len(e.Member) + len(e.Name) + len(e.Login) + len(e.Owner)
}

// Footprint estimates the memory that the event holds, for bounding queues.
func (*CopyEnd) Footprint() int { return entryOverhead }

// Word is the kind as the table directory has it, such as "user".
func (k Entry_Kind) Word() string { return strings.ToLower(k.String()) }

// DirectoryTables gives the kind of entry in each of Wildfire's tables.
var DirectoryTables = map[string]Entry_Kind{
	"t_user": Entry_USER, "t_group": Entry_GROUP, "t_group_member": Entry_MEMBER, "t_channel": Entry_CHANNEL,
	"t_channel_listener": Entry_SUBSCRIBER, "t_chatroom": Entry_CHATROOM, "t_robot": Entry_ROBOT,
}

// Apps put a phone number in place of a missing name, and people add theirs to an alias.
var (
	contact = regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)+` + // an email address
		`|\+\d[\d -]{6,}\d` + // with a country code
		`|(86[ -]?)?1[3-9]\d[ -]?\d{4}[ -]?\d{4}` + // a Chinese mobile
		`|\b0\d{2,3}[ -]\d{7,8}\b`) // a Chinese landline
	onlyNumber = regexp.MustCompile(`^[\d -]{7,}$`)
)

// Normalize turns a row's columns, as the source stores them, into the event's form.
func (e *Entry) Normalize() {
	if contact.MatchString(e.Name) {
		e.Name = strings.TrimSpace(contact.ReplaceAllString(e.Name, ""))
	}
	if contact.MatchString(e.Login) || onlyNumber.MatchString(e.Login) {
		e.Login = ""
	}
	switch e.Kind {
	case Entry_MEMBER:
		e.Ended = e.Type == wildfire.RemovedMember
	case Entry_CHANNEL:
		e.Ended = e.Type&wildfire.DestroyedChannelBit != 0
	case Entry_CHATROOM:
		e.Ended = e.Type == wildfire.DestroyedChatroom
	case Entry_SUBSCRIBER:
		e.JoinedAt = e.ChangedAt
	}
}

// EntryKey names one row of the directory, through all its changes.
type EntryKey struct {
	Kind       Entry_Kind
	ID, Member string
}

// Key returns the entry's key.
func (e *Entry) Key() EntryKey { return EntryKey{e.Kind, e.Id, e.Member} }

// EntryState is what an entry says of its row, apart from when it changed.
type EntryState struct {
	Name, Login, Owner                string
	Type                              int32
	JoinedAt                          int64
	Ended, SuperGroup, HistoryMessage bool
}

// State returns the part of the entry that the source's row holds.
func (e *Entry) State() EntryState {
	state := EntryState{Name: e.Name, Login: e.Login, Owner: e.Owner, Type: e.Type, Ended: e.Ended, SuperGroup: e.SuperGroup, HistoryMessage: e.HistoryMessage}
	if e.Kind != Entry_USER {
		state.JoinedAt = e.JoinedAt
	}
	return state
}

// Gone reports whether the row has ended or left its table.
func (e *Entry) Gone() bool { return e.Ended || e.DeletedAt != 0 }

// Named returns the user whose name or alias the entry holds, or "".
func (e *Entry) Named() string {
	switch {
	case e.Name == "" && e.Login == "":
		return ""
	case e.Kind == Entry_USER:
		return e.Id
	default:
		return e.Member
	}
}

// Nameless returns a copy with no name or alias.
func (e *Entry) Nameless() *Entry {
	nameless := e.CloneVT()
	nameless.Name, nameless.Login = "", ""
	return nameless
}

// Deleted returns the entry that says that the row has left its table.
func (e *Entry) Deleted(version uint64, at int64) *Entry {
	deleted := e.CloneVT()
	deleted.Version, deleted.ChangedAt, deleted.DeletedAt = version, at, at
	return deleted
}

// GroupName is the Name of a member's conversation, and empty for other kinds.
func (e *Entry) GroupName() string {
	if e.Kind != Entry_MEMBER {
		return ""
	}
	return Conversation{Type: wildfire.Group, Target: e.Id}.Name()
}
