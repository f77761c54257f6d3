package auditor

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/people"
	"wfarchive/internal/wording"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// resolve turns the names in a query into ids. It returns the parties that they stand for, the user first.
func (r *Reader) resolve(ctx context.Context, q *Query) (conversation schema.Conversation, about []people.Party, err error) {
	for _, text := range []*string{&q.User, &q.Sender} {
		if *text == "" {
			continue
		}
		user, err := people.ResolveLoosely(ctx, r.Archive, people.User, *text)
		if err != nil {
			return conversation, nil, err
		}
		*text, about = user.ID, append(about, user)
	}
	conversation, _ = q.Parse()
	conversation, parties, err := people.ResolveConversationLoosely(ctx, r.Archive, conversation)
	return conversation, append(about, parties...), err
}

// narrowTo keeps the selection within the time in which each id was the party's.
func (s *Selection) narrowTo(about []people.Party) {
	s.About = append(s.About, about...)
	for _, party := range about {
		s.mids = s.mids.Overlap(party.Mids())
		if party.Unknown {
			s.note(wording.Unknown, party.ID)
		}
		if party.Holders != nil {
			s.note(wording.SeveralHolders, party.ID, s.style.List(people.Labels(party.Holders)))
		}
	}
}

func (s *Selection) note(phrase wording.Phrase, fillings ...string) {
	s.addNotes(s.style.Say(phrase, fillings...))
}

func (s *Selection) addNotes(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(s.Notes, note) {
			s.Notes = append(slices.Clip(s.Notes), note)
		}
	}
}

// findReceived works out which timeline rows, and which bodies without any, the user was given.
func (s *Selection) findReceived(ctx context.Context, user people.Party) error {
	stays, err := s.superGroupStays(ctx)
	if err != nil {
		return err
	}
	s.timeline = "(user_id = " + clickhouse.Text(s.user) + ")"
	if len(stays) > 0 {
		s.timeline = fmt.Sprintf("(%s OR user_id = '' AND NOT directed AND %s)", s.timeline, during(stays))
	}
	// A robot gets no timeline rows, and a destroyed user's may have gone before they were archived.
	// In a private chat Wildfire delivers to no third person.
	s.addressed = fmt.Sprintf("recipient = %s AND (conv_type != %d OR conv_target = '') OR %s", clickhouse.Text(s.user), wildfire.Private, people.AddressedTo(s.user))
	if !user.Robot {
		return nil
	}
	if stays, err = s.robotStays(ctx); len(stays) > 0 {
		s.addressed += " OR recipient = '' AND " + during(stays)
	}
	return err
}

// during holds for the rows of groups, in bodies or timelines, that lie in some stays. It
// looks up each group's first stay, then its second, so it does not grow with the groups.
func during(stays []rules.Stay) string {
	var rounds [][]rules.Stay
	count := map[string]int{}
	for _, stay := range stays {
		round := count[stay.Group]
		if count[stay.Group]++; round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], stay)
	}
	var conditions []string
	for _, round := range rounds {
		var groups []string
		var froms, tos []int64
		for _, stay := range round {
			groups, froms, tos = append(groups, clickhouse.Text(stay.Group)), append(froms, stay.Mids.From), append(tos, stay.Mids.To)
		}
		lookUp := func(edges []int64) string {
			return fmt.Sprintf("transform(conv_target, [%s], CAST(%s, 'Array(Int64)'), toInt64(0))", strings.Join(groups, ","), clickhouse.Array(edges))
		}
		conditions = append(conditions, fmt.Sprintf("mid >= %s AND mid < %s", lookUp(froms), lookUp(tos)))
	}
	return fmt.Sprintf("conv_type = %d AND conv_target IN %s AND (%s)",
		wildfire.Group, clickhouse.List(slices.Sorted(maps.Keys(count)), clickhouse.Text), strings.Join(conditions, " OR "))
}

// superGroupStays returns what the user could read of the super groups that the selection may show.
func (s *Selection) superGroupStays(ctx context.Context) (stays []rules.Stay, err error) {
	var among []string
	if s.conversation.Target != "" {
		among = []string{s.conversation.Target}
	}
	groups, err := s.reader.Archive.SuperGroups(ctx, among)
	if err != nil {
		return nil, err
	}
	memberships, unlisted, err := s.reader.Archive.Memberships(ctx, groups, []string{s.user})
	if err != nil {
		return nil, err
	}
	if len(unlisted) > 0 {
		s.note(wording.MembersInferred)
		if memberships, err = s.askIM(ctx, memberships, unlisted); err != nil {
			return nil, err
		}
	}
	for _, m := range memberships {
		stays = append(stays, m.Readable()...)
	}
	return stays, nil
}

// askIM lets the IM server, if there is one, stand in for the directory in the groups that it lacks.
func (s *Selection) askIM(ctx context.Context, memberships []*rules.Membership, unlisted archive.Groups) ([]*rules.Membership, error) {
	if s.reader.IM == nil {
		return memberships, nil
	}
	current, err := s.reader.IM.Groups(ctx, s.user)
	if err != nil {
		return nil, err
	}
	byGroup := map[string]*rules.Membership{}
	for _, m := range memberships {
		byGroup[m.Group], m.Out = m, unlisted[m.Group] != nil
	}
	for _, group := range current {
		if unlisted[group] == nil {
			continue
		}
		standing, err := s.reader.IM.Standing(ctx, group, s.user)
		if err != nil {
			return nil, err
		}
		if byGroup[group] == nil {
			byGroup[group] = &rules.Membership{Group: group, User: s.user}
		}
		if standing.Member {
			byGroup[group].Recorded = []schema.MidRange{{From: schema.FirstMid(standing.Since), To: math.MaxInt64}}
		}
	}
	return slices.Collect(maps.Values(byGroup)), nil
}

func (s *Selection) robotStays(ctx context.Context) (stays []rules.Stay, err error) {
	groups := archive.Groups{}
	err = s.reader.each(ctx, "SELECT DISTINCT id FROM directory WHERE kind = 'member' AND member = "+clickhouse.Text(s.user), nil, func(row clickhouse.Rows) error {
		var group string
		err := row.Scan(&group)
		groups.Add(group, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	memberships, _, err := s.reader.Archive.Memberships(ctx, groups, []string{s.user})
	for _, m := range memberships {
		stays = append(stays, m.Stays()...)
	}
	return stays, err
}
