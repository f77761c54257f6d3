// Package people reads the directory for people: it finds users, groups, channels and chatrooms by
// their names, and says what each was called at a time. It never gives a name that an erasure has removed.
package people

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"wfarchive/internal/archive"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Kind is what a Party is.
type Kind string

// The kinds.
const (
	User     Kind = "user"
	Group    Kind = "group"
	Channel  Kind = "channel"
	Chatroom Kind = "chatroom"
)

var (
	entryKinds = map[Kind]schema.Entry_Kind{User: schema.Entry_USER, Group: schema.Entry_GROUP, Channel: schema.Entry_CHANNEL, Chatroom: schema.Entry_CHATROOM}
	convKinds  = map[int32]Kind{wildfire.Group: Group, wildfire.Channel: Channel, wildfire.Chatroom: Chatroom}
)

func keyOf(kind Kind, id string) schema.EntryKey {
	return schema.EntryKey{Kind: entryKinds[kind], ID: id}
}

const (
	// robotType is a robot's _type in t_user.
	robotType = 1
	// holderMark stands between an id and the number of one of its holders.
	holderMark = "#"
)

// Party is a user, a group, a channel or a chatroom. An id that was destroyed and created again is several.
type Party struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id"`
	// Ref names it wherever a name is taken. It is the id, or "id#2" for its second holder.
	Ref string `json:"ref"`
	// Name is the last that it had, and Names are all, oldest first.
	Name  string  `json:"name"`
	Names []Named `json:"names,omitempty"`
	Login string  `json:"login,omitempty"`
	// Alias is what it is called in some group, if it was found by that.
	Alias string `json:"alias,omitempty"`
	Robot bool   `json:"robot,omitempty"`
	// Unknown means that the archive has nothing under this id or name.
	Unknown bool `json:"-"`
	// Ended means destroyed or dismissed.
	Ended bool `json:"ended,omitempty"`
	// From is when it was given an id that was another's, and To when the next holder was.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Holders is set if it stands for all of an id's holders together.
	Holders []Party `json:"holders,omitempty"`
}

// Named is a name, and a time since which it is known to have held.
type Named struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
}

// Mids returns those of the time in which the id was this party's.
func (p Party) Mids() schema.MidRange { return schema.MidsBetween(p.From, p.To) }

// Label is its name with its Ref.
func (p Party) Label() string { return Label(p.Name, p.Ref) }

// Label always ends with the ref and stays on its line, so that nobody passes for another by the name that they choose.
func Label(name, ref string) string {
	if name == "" || name == ref {
		return ref
	}
	return OnOneLine(name) + " (" + ref + ")"
}

// OnOneLine takes out of a name what could break its line, or turn the text around it.
func OnOneLine(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, name)
}

// Labels gives the Label of each.
func Labels(parties []Party) []string {
	labels := make([]string, len(parties))
	for i, p := range parties {
		labels[i] = p.Label()
	}
	return labels
}

// partiesOf returns the holders of an id, in turn. An id with no history has one, with no name.
func partiesOf(kind Kind, id string, history archive.History) []Party {
	parties, destroyed := []Party{{Kind: kind, ID: id, Ref: id}}, false
	for i, e := range history {
		if began := time.UnixMilli(cmp.Or(e.JoinedAt, e.ChangedAt)).UTC(); kind == User && !e.Ended && (destroyed || e.JoinedAt != 0) {
			// The first state may be a next holder's already.
			if last := &parties[len(parties)-1]; i == 0 || began.After(last.From) {
				last.To, last.Ended = began, true
				parties = append(parties, Party{Kind: kind, ID: id, From: began})
			}
		}
		parties[len(parties)-1].learn(e)
		destroyed = e.Ended
	}
	for i := 0; i < len(parties) && len(parties) > 1; i++ {
		parties[i].Ref = fmt.Sprint(id, holderMark, i+1)
	}
	return parties
}

func (p *Party) learn(e *schema.Entry) {
	p.Ended, p.Robot = e.Gone(), p.Robot || p.Kind == User && e.Type == robotType
	// Destroying a user blanks the name, and puts the id in place of the login.
	if !e.Ended {
		p.Login = e.Login
	}
	if e.Name != "" && e.Name != p.Name {
		p.Name, p.Names = e.Name, append(p.Names, Named{e.Name, time.UnixMilli(e.ChangedAt).UTC()})
	}
}

// together gives one party for all the holders of an id.
func together(holders []Party) Party {
	last := holders[len(holders)-1]
	if len(holders) == 1 {
		return last
	}
	robot := slices.ContainsFunc(holders, func(p Party) bool { return p.Robot })
	return Party{Kind: last.Kind, ID: last.ID, Ref: last.ID, Robot: robot, Ended: last.Ended, Holders: holders}
}

// holderAt returns the index of whoever had the id when a mid was sent.
func holderAt(holders []Party, mid int64) int {
	return max(slices.IndexFunc(holders, func(p Party) bool { return p.Mids().Contains(mid) }), 0)
}

// nameAt gives the first name for any time before that.
func (p Party) nameAt(mid int64) (name Named) {
	for i, named := range p.Names {
		if i == 0 || schema.FirstMid(named.Since) <= mid {
			name = named
		}
	}
	return name
}
