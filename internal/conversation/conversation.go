// Package conversation reads how people name a conversation, in a search, an export or a decision.
package conversation

import (
	"strings"

	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Name names a conversation, on all its lines, by at most one of its fields. Each is an id or a name, which package people resolves.
type Name struct {
	// Chat is "alice,bob" or "alice|bob". A Chinese comma will do too.
	Chat     string `json:"chat,omitempty"`
	Group    string `json:"group,omitempty"`
	Channel  string `json:"channel,omitempty"`
	Chatroom string `json:"chatroom,omitempty"`
}

// Kinds has the word for each type of conversation.
var Kinds = map[int32]string{wildfire.Private: "chat", wildfire.Group: "group", wildfire.Chatroom: "chatroom", wildfire.Channel: "channel"}

// Parse returns the conversation, which has no target if none is named, or a *fault.Refusal.
func (n Name) Parse() (named schema.Conversation, err error) {
	for convType, target := range map[int32]string{wildfire.Private: n.Chat, wildfire.Group: n.Group, wildfire.Chatroom: n.Chatroom, wildfire.Channel: n.Channel} {
		switch {
		case target == "":
			continue
		case named.Target != "":
			return named, fault.Refusef("name one chat, group, channel or chatroom, not several")
		case strings.TrimSpace(target) == "":
			return named, fault.Refusef("the %s's id is blank", Kinds[convType])
		}
		named = schema.Conversation{Type: convType, Target: strings.TrimSpace(target)}
	}
	if n.Chat != "" {
		a, b, ok := SplitChat(n.Chat)
		if !ok {
			return named, fault.Coded("bad_chat", nil, "name a chat by its two users, as alice,bob")
		}
		named.Target = wildfire.PairTarget(a, b)
	}
	return named, nil
}

var chatSeparators = strings.NewReplacer("|", ",", "，", ",", "、", ",")

// SplitChat returns the two users of a Chat.
func SplitChat(chat string) (a, b string, ok bool) {
	a, b, _ = strings.Cut(chatSeparators.Replace(chat), ",")
	a, b = strings.TrimSpace(a), strings.TrimSpace(b)
	return a, b, a != "" && b != "" && !strings.Contains(b, ",")
}
