package auditlog

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/conversation"
	"wfarchive/internal/people"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

var userField = regexp.MustCompile(`(?i)^(user|sender|chat)$`)

// replaceNames puts ids in place of the people's names in a request, and a digest for one that is in doubt.
// A name would outlive its erasure here, and would not tell for long who was meant.
func replaceNames(ctx context.Context, store *archive.Archive, fields map[string]any) {
	for name, field := range fields {
		text, _ := field.(string)
		if text == "" || !userField.MatchString(name) {
			continue
		}
		users := []string{text}
		if first, second, ok := conversation.SplitChat(text); ok && strings.EqualFold(name, "chat") {
			users = []string{first, second}
		}
		for i, user := range users {
			// The act will meet the same failure, and report it.
			kept, ok, _ := people.Nameless(ctx, store, user)
			if users[i] = kept; !ok {
				users[i] = digest(user)
			}
		}
		fields[name] = strings.Join(users, ",")
	}
}

func (p *Page) addNames(ctx context.Context, store *archive.Archive) error {
	names, now := people.NewNames(), schema.FirstMid(time.Now())
	var users []string
	var groups []schema.Conversation
	for _, entry := range p.Entries {
		var named struct{ User, Sender, Chat, Group string }
		// The log keeps wrong requests too, and those name what they can.
		_ = json.Unmarshal(entry.Detail.(json.RawMessage), &named)
		users = append(append(users, named.User, named.Sender), strings.Split(named.Chat, ",")...)
		if named.Group != "" {
			groups = append(groups, schema.Conversation{Type: wildfire.Group, Target: named.Group})
			names.WantConversation(groups[len(groups)-1], now)
		}
	}
	names.WantUsers(users...)
	if err := names.LoadNow(ctx, store); err != nil {
		return err
	}
	p.Users, p.Groups = map[string]string{}, map[string]string{}
	keep := func(in map[string]string, called people.Called) {
		// An id that has had several holders may have meant another.
		if called.Name != "" && called.Ref == called.ID {
			in[called.ID] = called.Name
		}
	}
	for _, user := range users {
		keep(p.Users, names.User(user, now))
	}
	for _, group := range groups {
		keep(p.Groups, names.Conversation(group, now))
	}
	return nil
}
