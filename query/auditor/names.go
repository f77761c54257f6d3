package auditor

import (
	"context"
	"slices"
	"strings"

	"wfarchive/internal/content"
	"wfarchive/internal/people"
	"wfarchive/internal/wording"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// userIDs lists everyone whom the message names, the sender first, and each once.
func (m *Message) userIDs() []string {
	others := slices.Concat(m.Recipients, m.HiddenFor, []string{m.Recipient})
	if m.ConvType == wildfire.Private && m.ConvTarget != "" {
		others = append(others, m.chatUsers()...)
	}
	for _, v := range append([]Version{m.Version}, m.Earlier...) {
		if v.Parts != nil {
			others = append(others, v.Parts.UserIDs()...)
		}
	}
	others = slices.DeleteFunc(others, func(id string) bool { return id == "" || id == m.SenderID })
	slices.SortFunc(others, strings.Compare)
	return append([]string{m.SenderID}, slices.Compact(others)...)
}

// markNames gives each message the names of its own time. They are read anew for each batch, so an erasure reaches a long export.
func (s *Selection) markNames(ctx context.Context, inForce *rules.Rules, messages map[int64]*Message) error {
	names, named := people.NewNames(), make(map[*Message][]string, len(messages))
	for _, m := range messages {
		named[m] = m.userIDs()
		names.WantSender(m.SenderID)
		names.WantUsers(named[m][1:]...)
		names.WantConversation(m.conversation(), m.Mid)
		if m.ConvType == wildfire.Group {
			names.WantMember(m.ConvTarget, m.SenderID)
		}
	}
	if err := names.Load(ctx, s.reader.Archive, inForce); err != nil {
		return err
	}
	for m, ids := range named {
		for _, id := range ids {
			if called := names.User(id, m.Mid); called.Name != "" || called.Ref != id {
				m.People = append(m.People, called)
			}
		}
		sender := names.User(m.SenderID, m.Mid)
		m.SenderName, m.From = sender.Name, sender.Label()
		if !sender.KnownSince.IsZero() {
			s.note(wording.LaterNames)
		}
		m.ConvName = names.Conversation(m.conversation(), m.Mid).Name
		if m.ConvType == wildfire.Group {
			m.SenderAlias = names.Member(m.ConvTarget, m.SenderID, m.Mid).GetName()
		}
	}
	return nil
}

// named returns a style that calls people as they were called at the message's time.
func (m *Message) named(style content.Style) content.Style {
	labels := make(map[string]string, len(m.People))
	for _, called := range m.People {
		labels[called.ID] = called.Label()
	}
	style.NameOf = func(id string) string {
		if label, known := labels[id]; known {
			return label
		}
		return id
	}
	return style
}
