package auditor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/conversation"
	"wfarchive/internal/fault"
	"wfarchive/internal/people"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// Basis says how it is known that someone got a message, or was in a group.
type Basis string

// The bases, from the surest.
const (
	// ByRow is a timeline row.
	ByRow Basis = "delivered"
	// ByAddress is the body's naming them.
	ByAddress Basis = "addressed"
	// ByDirectory is a recorded stay in the group.
	ByDirectory Basis = "member"
	// BySigns is a stay that only notices and messages show.
	BySigns Basis = "inferred"
)

// roles names t_group_member._type.
var roles = map[int32]string{0: "member", 1: "manager", 2: "owner", 3: "muted", 5: "allowed"}

// Person is a member or a recipient, as they were at the time.
type Person struct {
	people.Called
	Basis Basis  `json:"basis"`
	Alias string `json:"alias,omitempty"`
	Role  string `json:"role,omitempty"`
	// Joined and Left bound their stay, as far as it is known.
	Joined time.Time `json:"joined,omitzero"`
	Left   time.Time `json:"left,omitzero"`
}

// PersonPage is in the order of ids.
type PersonPage struct {
	People []Person `json:"people"`
	// Next is left out on the last page.
	Next string `json:"next,omitempty"`
}

// MembersOf asks for a page of a group's members.
type MembersOf struct {
	Group string `json:"group"`
	// At is now by default.
	At time.Time `json:"at,omitzero"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// Members lists who was in a group at a time.
func (r *Reader) Members(ctx context.Context, of MembersOf) (PersonPage, error) {
	limit, err := pageSize(of.Limit)
	if err = cmp.Or(err, Query{Name: conversation.Name{Group: of.Group}}.Check()); err != nil {
		return PersonPage{}, err
	}
	if of.Group == "" {
		return PersonPage{}, fault.Refusef("name the group whose members to list")
	}
	group, err := people.Resolve(ctx, r.Archive, people.Group, of.Group)
	if err != nil {
		return PersonPage{}, err
	}
	if of.At.IsZero() {
		of.At = time.Now()
	}
	// The last mid of that millisecond, so that a message's own time finds its sender.
	mid := max(schema.FirstMid(of.At.Add(time.Millisecond))-1, 0)
	members, err := r.membersAt(ctx, schema.Conversation{Type: wildfire.Group, Target: group.ID}, mid)
	if err != nil {
		return PersonPage{}, err
	}
	return r.personPage(ctx, members, group.ID, mid, of.Cursor, limit)
}

func (r *Reader) membersAt(ctx context.Context, group schema.Conversation, mid int64) (map[string]Person, error) {
	groups, members := archive.Groups{}, map[string]Person{}
	groups.Add(group.Target, group.Line)
	memberships, _, err := r.Archive.Memberships(ctx, groups, nil)
	for _, m := range memberships {
		for _, stay := range m.Stays() {
			if !stay.Mids.Contains(mid) {
				continue
			}
			member := Person{Basis: BySigns}
			if slices.ContainsFunc(m.Recorded, func(recorded schema.MidRange) bool { return recorded.Contains(mid) }) {
				member.Basis = ByDirectory
			}
			if stay.Mids.From > 0 {
				member.Joined = schema.MidTime(stay.Mids.From)
			}
			if stay.Mids.To < math.MaxInt64 {
				member.Left = schema.MidTime(stay.Mids.To - 1)
			}
			members[m.User] = member
		}
	}
	return members, err
}

// personPage cuts a page out of some people by id, and names them. The group may be empty.
func (r *Reader) personPage(ctx context.Context, all map[string]Person, group string, mid int64, cursor string, limit int) (PersonPage, error) {
	page, names := PersonPage{People: []Person{}}, people.NewNames()
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(id string) bool { return id <= cursor })
	if len(ids) > limit {
		ids, page.Next = ids[:limit], ids[limit-1]
	}
	names.WantUsers(ids...)
	for _, id := range ids {
		names.WantMember(group, id)
	}
	if err := names.LoadNow(ctx, r.Archive); err != nil {
		return PersonPage{}, err
	}
	for _, id := range ids {
		person := all[id]
		person.Called = names.User(id, mid)
		if e := names.Member(group, id, mid); e != nil {
			person.Alias, person.Role = e.Name, roles[e.Type]
		}
		page.People = append(page.People, person)
	}
	return page, nil
}

// RecipientsOf asks for a page of those who got a message.
type RecipientsOf struct {
	Mid Mid `json:"mid"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// Recipients lists who got a message, but for its sender.
func (r *Reader) Recipients(ctx context.Context, of RecipientsOf) (PersonPage, error) {
	limit, err := pageSize(of.Limit)
	if err != nil {
		return PersonPage{}, err
	}
	_, m, _, err := r.message(ctx, of.Mid, "")
	if err != nil {
		return PersonPage{}, err
	}
	delivered, shared, err := r.rowsOfMessage(ctx, m)
	if err != nil {
		return PersonPage{}, err
	}
	recipients, group := map[string]Person{}, ""
	if m.ConvType == wildfire.Group {
		group = m.ConvTarget
	}
	if group != "" && m.Recipient == "" && !shared.GetDirected() {
		if recipients, err = r.rowlessMembers(ctx, m, shared != nil); err != nil {
			return PersonPage{}, err
		}
	}
	if !m.directedInVain() {
		recipients[m.Recipient] = Person{Basis: ByAddress}
	}
	if m.ConvType == wildfire.Private && !m.hidesRecipients() {
		recipients[m.addressed()] = Person{Basis: ByAddress}
	}
	if m.BeforeFilter {
		// The word filter stopped it on its way.
		clear(recipients)
	}
	for _, user := range delivered {
		recipients[user] = Person{Basis: ByRow}
	}
	inForce, err := r.Archive.Rules(ctx)
	if err != nil {
		return PersonPage{}, err
	}
	removals := inForce.Removals(time.Now())
	maps.DeleteFunc(recipients, func(user string, _ Person) bool {
		return user == "" || user == schema.Nobody || user == m.SenderID || removals.Row(rowOf(m, user), rules.MessageFacts{})
	})
	return r.personPage(ctx, recipients, group, m.Mid, of.Cursor, limit)
}

// rowsOfMessage returns the users who have a timeline row of a message, and its super group's row if it has one.
func (r *Reader) rowsOfMessage(ctx context.Context, m *Message) (users []string, shared *schema.Delivery, err error) {
	query := fmt.Sprintf("SELECT user_id, max(directed) FROM timelines PREWHERE mid = %d WHERE conv_type = %d AND conv_target IN %s AND NOT placeholder GROUP BY user_id",
		m.Mid, m.ConvType, clickhouse.List(m.shownTargets(), clickhouse.Text))
	err = r.each(ctx, query, nil, func(from clickhouse.Rows) error {
		row := new(schema.Delivery)
		err := from.Scan(&row.User, &row.Directed)
		if users = append(users, row.User); row.User == "" {
			shared = row
		}
		return err
	})
	return users, shared, err
}

// rowlessMembers returns the members who get a group's message with no row of their own: all in a super group, and else its robots.
func (r *Reader) rowlessMembers(ctx context.Context, m *Message, super bool) (map[string]Person, error) {
	members, err := r.membersAt(ctx, m.conversation(), m.Mid)
	if err != nil || super {
		return members, err
	}
	names := people.NewNames()
	names.WantUsers(slices.Collect(maps.Keys(members))...)
	err = names.LoadNow(ctx, r.Archive)
	maps.DeleteFunc(members, func(user string, _ Person) bool { return !names.User(user, m.Mid).Robot })
	return members, err
}
