package ledger

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"wfarchive/internal/people"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// resolve turns the names in a decision into ids, and returns whom they stand for, the user first.
func (s Service) resolve(ctx context.Context, d *schema.Decision) (about []people.Party, err error) {
	// What the ledger has stands for itself, even if it was a slip, so that it can be ended.
	if d.Kind == schema.Decision_LIFT || d.Kind == schema.Decision_CLEAR {
		policy, err := s.Archive.Policy(ctx)
		held := policy.People[d.User].InForce() || policy.Convs[d.Conversation].InForce()
		if err != nil || d.Kind == schema.Decision_LIFT && held || d.Kind == schema.Decision_CLEAR && policy.Retention[d.Conversation] != nil {
			return nil, err
		}
	}
	if d.User != "" {
		user, err := people.Resolve(ctx, s.Archive, people.User, d.User)
		if err != nil {
			return nil, err
		}
		d.User, about = user.ID, append(about, user)
	}
	named, parties, err := people.ResolveConversation(ctx, s.Archive, conversationOf(d.Conversation))
	d.Conversation = named.Name()
	return append(about, parties...), err
}

// conversationOf reverses schema.Conversation.Name.
func conversationOf(name string) schema.Conversation {
	number, target, _ := strings.Cut(name, ":")
	convType, _ := strconv.ParseInt(number, 10, 32)
	return schema.Conversation{Type: int32(convType), Target: target}
}

// whileHeld keeps a decision that reaches up to a moment from reaching the next holder of an id.
func whileHeld(about []people.Party, until int64) int64 {
	for _, party := range about {
		if !party.To.IsZero() {
			until = min(until, party.To.UnixMilli())
		}
	}
	return until
}

// noteParties says where a decision reaches more or less than its names suggest.
func (o *Outcome) noteParties(d *schema.Decision) {
	for _, party := range o.About {
		switch {
		case party.Holders != nil:
			o.note("covers_all_holders", "The id %s has belonged to several people, and this covers them all: %s.", party.ID, strings.Join(people.Labels(party.Holders), ", "))
		case party.Ref == party.ID:
		case d.Kind == schema.Decision_ERASE:
			o.note("ends_at_next_holder", "It reaches up to %s, when the id went to someone else.", party.To.Format(time.RFC3339))
		case d.Kind != schema.Decision_HIDE:
			o.note("covers_all_holders", "This covers everyone who has had the id %s.", party.ID)
		}
		if party.Robot && d.Kind == schema.Decision_HOLD && d.User != "" {
			o.note("robot_has_no_timeline", "A robot has no timeline: to keep what it received, hold those conversations too.")
		}
	}
}

// named adds to each entry what its user or conversation was called when it was decided.
func (s Service) named(ctx context.Context, entries []Entry) ([]Entry, error) {
	names := people.NewNames()
	usersOf := func(e Entry) []string {
		a, b, _ := schema.ChatUsers(e.Conversation)
		if conversationOf(e.Conversation).Type != wildfire.Private {
			return nil
		}
		return slices.DeleteFunc([]string{e.User, a, b}, func(id string) bool { return id == "" })
	}
	for _, e := range entries {
		names.WantUsers(usersOf(e)...)
		names.WantConversation(conversationOf(e.Conversation), schema.FirstMid(e.At))
	}
	if err := names.LoadNow(ctx, s.Archive); err != nil {
		return nil, err
	}
	for i, e := range entries {
		all := []people.Called{names.Conversation(conversationOf(e.Conversation), schema.FirstMid(e.At))}
		for _, user := range usersOf(e) {
			all = append(all, names.User(user, schema.FirstMid(e.At)))
		}
		entries[i].Names = slices.DeleteFunc(all, func(called people.Called) bool { return called.Name == "" })
	}
	return entries, nil
}
