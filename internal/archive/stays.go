package archive

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/content"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// Groups holds some groups by id, each with the keys of its lines in bodies.
type Groups map[string][]uint64

// Add adds one line of a group. Line 0, where the server sends its notices, always counts.
func (g Groups) Add(group string, line int32) {
	for _, line := range []int32{0, line} {
		if home := (schema.Conversation{Type: wildfire.Group, Target: group, Line: line}).Hash(); !slices.Contains(g[group], home) {
			g[group] = append(g[group], home)
		}
	}
}

func (g Groups) ids() clickhouse.Table {
	return clickhouse.Keys("groups", slices.Collect(maps.Keys(g)))
}

func (g Groups) homes() clickhouse.Table {
	return clickhouse.Keys("homes", slices.Concat(slices.Collect(maps.Values(g))...))
}

func groupName(group string) string {
	return schema.Conversation{Type: wildfire.Group, Target: group}.Name()
}

// SuperGroups finds those among some groups, or among all for nil, that have a timeline.
func (a *Archive) SuperGroups(ctx context.Context, among []string) (Groups, error) {
	groups, query := Groups{}, fmt.Sprint("SELECT DISTINCT conv_target, conv_line FROM timelines WHERE user_id = '' AND conv_type = ", wildfire.Group)
	if among != nil {
		query += " AND conv_target IN wanted"
	}
	return groups, a.EachUnlogged(ctx, nil, func(row clickhouse.Rows) error {
		var group string
		var line int32
		err := row.Scan(&group, &line)
		groups.Add(group, line)
		return err
	}, query, clickhouse.Keys("wanted", among))
}

type memberKey struct{ group, user string }

// memberships gathers what is known of some users, or of all for nil, in some groups.
type memberships struct {
	users map[string]bool
	// unlisted are the groups of which the directory has no member.
	unlisted Groups
	found    map[memberKey]*rules.Membership
}

// Memberships returns what is known of some users, or of all for nil, in some groups, and
// the groups of which the directory has no member. In any other, whoever has no row was never one.
func (a *Archive) Memberships(ctx context.Context, groups Groups, users []string) (all []*rules.Membership, unlisted Groups, err error) {
	if len(groups) == 0 {
		return nil, nil, nil
	}
	m := memberships{unlisted: maps.Clone(groups), found: map[memberKey]*rules.Membership{}}
	ofUsers := func(string) string { return "" }
	if users != nil {
		m.users, ofUsers = map[string]bool{}, func(column string) string { return " AND " + column + " IN users" }
	}
	for _, user := range users {
		m.users[user] = true
	}
	userTable := clickhouse.Keys("users", users)
	err = a.EachUnlogged(ctx, nil, func(row clickhouse.Rows) error {
		var group string
		err := row.Scan(&group)
		delete(m.unlisted, group)
		return err
	}, "SELECT DISTINCT id FROM directory WHERE kind = 'member' AND id IN groups", groups.ids())
	if err != nil {
		return nil, nil, err
	}
	histories, err := a.Histories(ctx, "id IN groups AND (kind = 'group' OR kind = 'member'"+ofUsers("member")+")", groups.ids(), userTable)
	if err != nil {
		return nil, nil, err
	}
	// Messages can add only to what came before a member's last joining.
	open, below := maps.Clone(m.unlisted), int64(0)
	for key, history := range histories {
		if key.Kind == schema.Entry_MEMBER {
			recorded := history.stays()
			m.found[memberKey{key.ID, key.Member}] = &rules.Membership{Group: key.ID, User: key.Member, Recorded: recorded}
			open[key.ID], below = groups[key.ID], max(below, recorded[len(recorded)-1].From)
		}
	}
	if len(open) > 0 {
		rows := fmt.Sprintf(" FROM bodies PREWHERE conv IN homes AND (mid < %d OR conv IN unlisted) AND deleted_at = 0 AND conv_type = %d", below, wildfire.Group)
		unlistedHomes := clickhouse.Keys("unlisted", slices.Concat(slices.Collect(maps.Values(m.unlisted))...))
		if err := m.readSigns(ctx, a, rows, ofUsers("sender"), open.homes(), unlistedHomes, userTable); err != nil {
			return nil, nil, fmt.Errorf("read who joined and left groups: %w", err)
		}
	}
	for key, membership := range m.found {
		membership.Sharing = histories[schema.EntryKey{Kind: schema.Entry_GROUP, ID: key.group}].while((*schema.Entry).GetHistoryMessage)
	}
	return slices.Collect(maps.Values(m.found)), m.unlisted, nil
}

const (
	// memberNotices are the content types that tell of members' coming and going.
	memberNotices = "content_type IN (104, 105, 106, 107, 108, 120, 121)"
	// spoken leaves out notices and placeholders, which an admin sends from outside the group.
	spoken = "content_type NOT BETWEEN 80 AND 123"
	// Mids that agree above this bit are of the same six days. A user's first and last in those stand for the rest.
	weekShift = 50
)

func (m memberships) readSigns(ctx context.Context, a *Archive, rows, ofSenders string, tables ...clickhouse.Table) error {
	query := fmt.Sprintf("SELECT conv_target, sender, min(mid), max(mid)%s AND %s%s GROUP BY conv_target, sender, bitShiftRight(mid, %d)", rows, spoken, ofSenders, weekShift)
	err := a.EachUnlogged(ctx, nil, func(row clickhouse.Rows) error {
		var group, sender string
		var first, last int64
		err := row.Scan(&group, &sender, &first, &last)
		m.add(group, rules.Sign{Mid: first, Kind: rules.Spoke}, sender)
		m.add(group, rules.Sign{Mid: last, Kind: rules.Spoke}, sender)
		return err
	}, query, tables...)
	if err != nil {
		return err
	}
	dismissals := map[string][]rules.Sign{}
	err = a.EachUnlogged(ctx, nil, func(row clickhouse.Rows) error {
		var group string
		var mid int64
		var data []byte
		if err := row.Scan(&group, &mid, &data); err != nil {
			return err
		}
		switch notice := content.Read(data); notice.Event {
		case "group_created":
			m.add(group, rules.Sign{Mid: mid, Kind: rules.Joined}, notice.Actor)
		case "members_added":
			m.add(group, rules.Sign{Mid: mid, Kind: rules.Joined}, notice.Users...)
		case "members_removed":
			m.add(group, rules.Sign{Mid: mid, Kind: rules.Left}, notice.Users...)
		case "member_left":
			m.add(group, rules.Sign{Mid: mid, Kind: rules.Left}, notice.Actor)
		case "group_dismissed":
			dismissals[group] = append(dismissals[group], rules.Sign{Mid: mid, Kind: rules.Dismissed})
		}
		return nil
	}, "SELECT conv_target, mid, data"+rows+" AND "+memberNotices, tables...)
	for key, membership := range m.found {
		membership.Signs = append(membership.Signs, dismissals[key.group]...)
	}
	return err
}

func (m memberships) add(group string, sign rules.Sign, users ...string) {
	for _, user := range users {
		key := memberKey{group, user}
		if m.found[key] == nil && m.unlisted[group] != nil && user != "" && (m.users == nil || m.users[user]) {
			m.found[key] = &rules.Membership{Group: group, User: user}
		}
		if membership := m.found[key]; membership != nil && sign.Mid > 0 && sign.Mid < math.MaxInt64 {
			membership.Signs = append(membership.Signs, sign)
		}
	}
}

// HeldStays returns what the policy's HeldPeople could read of some super groups, or of all for nil.
// If there are any such people, it has each group, by the Name of its conversation.
func (a *Archive) HeldStays(ctx context.Context, policy *rules.Policy, among []string) (map[string][]rules.Stay, error) {
	people := policy.HeldPeople()
	if len(people) == 0 {
		return nil, nil
	}
	groups, err := a.SuperGroups(ctx, among)
	if err != nil {
		return nil, err
	}
	stays := map[string][]rules.Stay{}
	for _, group := range slices.AppendSeq(slices.Clip(among), maps.Keys(groups)) {
		// A group of which only a dead letter tells has no timeline yet.
		groups.Add(group, 0)
		stays[groupName(group)] = nil
	}
	memberships, _, err := a.Memberships(ctx, groups, people)
	for _, m := range memberships {
		stays[groupName(m.Group)] = append(stays[groupName(m.Group)], m.Readable()...)
	}
	return stays, err
}

// learnStays completes the messages of super groups.
func (a *Archive) learnStays(ctx context.Context, policy *rules.Policy, known Facts) error {
	shared := map[string][]*rules.MessageFacts{}
	for _, facts := range known {
		if i := slices.IndexFunc(facts.Rows, func(row *schema.Delivery) bool { return row.User == "" }); i >= 0 {
			shared[facts.Rows[i].ShownTarget] = append(shared[facts.Rows[i].ShownTarget], facts)
		}
	}
	if len(shared) == 0 {
		return nil
	}
	stays, err := a.HeldStays(ctx, policy, slices.Collect(maps.Keys(shared)))
	for group, messages := range shared {
		for _, facts := range messages {
			facts.Stays = stays[groupName(group)]
		}
	}
	return err
}
