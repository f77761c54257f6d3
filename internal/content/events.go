package content

import (
	"cmp"

	"wfarchive/schema/wildfire"
)

// Event names what a notice or a signal reports, such as members_added.
type Event string

const (
	markedUnread    = 31
	portraitChanged = 112
	addedToCall     = 406
)

var notices = map[int32]Event{
	92: "greeting", 93: "friend_added", 104: "group_created", 105: "members_added", 106: "members_removed", 107: "member_left",
	108: "group_dismissed", 109: "owner_changed", 110: "group_renamed", 111: "alias_changed", portraitChanged: "portrait_changed",
	113: "all_muted", 114: "joining_changed", 115: "private_chat_closed", 116: "searchable_changed", 117: "managers_added",
	118: "members_muted", 119: "members_allowed", 120: "members_removed", 121: "member_left", 122: "group_extra_changed",
	123: "member_extra_changed",
}

// settings gives the event for each value of a notice that changes a setting. Any other value is shown as it is.
var settings = map[int32]map[string]Event{
	113: {"1": "all_muted", "0": "all_unmuted"},
	114: {"0": "joining_opened", "1": "joining_by_members", "2": "joining_by_managers"},
	115: {"1": "private_chat_closed", "0": "private_chat_opened"},
	117: {"1": "managers_added", "0": "managers_removed"},
	118: {"1": "members_muted", "0": "members_unmuted"},
	119: {"1": "members_allowed", "0": "members_disallowed"},
}

var signals = map[int32]Event{
	markedUnread: "marked_unread", 401: "call_answered", 402: "call_ended", 403: "call_signal", 404: "call_changed",
	405: "call_answered", addedToCall: "call_invited",
}

func (c *Content) readNotice(p *wildfire.MessageContent) {
	data := c.object(p.Data)
	c.Event, c.Actor, c.Users = notices[c.Type], data.text("o"), data.texts("ms")
	if member := data.text("m"); member != "" && c.Users == nil && c.Event != "member_left" {
		c.Users = []string{member}
	}
	if c.Event == "alias_changed" && c.Users == nil {
		// Older servers let members change only their own.
		c.Users = []string{c.Actor}
	}
	switch value := data.text("n"); {
	case settings[c.Type][value] != "":
		c.Event = settings[c.Type][value]
	case c.Type == portraitChanged:
		c.Picture = value
	default:
		c.Text = cmp.Or(value, p.SearchableContent)
	}
}

func (c *Content) readSignal(p *wildfire.MessageContent) {
	c.Event = signals[c.Type]
	switch c.Type {
	case markedUnread:
		c.Target = c.object(p.Data).number("u")
	case addedToCall:
		data := c.object(p.Data)
		c.Actor, c.Users = data.text("initiator"), data.texts("participants")
	}
}
