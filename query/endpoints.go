package query

import (
	"cmp"
	"math"

	"github.com/gofiber/fiber/v2"

	"wfarchive/internal/match"
	"wfarchive/internal/web"
	"wfarchive/query/history"
	"wfarchive/query/wire"
	"wfarchive/schema/wildfire"
)

// The original answers a non-member with HTTP 200, and callers read the code.
var errNotMember = &web.Error{Status: fiber.StatusOK, Code: fiber.StatusForbidden, Message: "convTarget must name a group that you are in"}

// next says where the following page starts. Its cursors are null on an empty page.
type next struct {
	HasMore bool   `json:"hasMore"`
	Mid     *int64 `json:"nextStartMid"`
	MidStr  *int64 `json:"nextStartMidStr,string"`
}

type messagePage struct {
	Messages []wire.Message `json:"messages"`
	next
	// HasPrevious is given for a page around a mid or a time.
	HasPrevious *bool `json:"hasPrevious,omitempty"`
}

// messages is one of the four endpoints that return a page of messages.
type messages struct{ search, group bool }

func (m messages) answer(reading *history.Reading, user string, request *fields, render renderer) (any, error) {
	if m.group {
		request.values["convType"] = []byte{'0' + wildfire.Group}
		if !m.search && request.text("convTarget") == "" {
			request.reject("convTarget is required")
		}
	}
	q := request.query(user, m.search)
	anchor, around := request.anchor()
	if request.err != nil {
		return nil, request.err
	}
	if m.group {
		if err := requireMember(reading, q.Target); err != nil {
			return nil, err
		}
	}
	var (
		reply messagePage
		page  history.Page
		err   error
	)
	if around {
		reply.HasPrevious = new(bool)
		page, *reply.HasPrevious, err = reading.Around(q, anchor)
	} else {
		page, err = reading.Page(q)
	}
	if err != nil {
		return nil, err
	}
	reply.HasMore = page.More
	reply.Messages, err = render(page.Messages)
	keyword := match.Phrase(q.Keyword)
	for i := range reply.Messages {
		message := &reply.Messages[i]
		if m.group {
			message.UserID = message.SenderID
		}
		if m.search {
			message.Matches = keyword.Spans(message.SearchableKey)
		}
		reply.Mid, reply.MidStr = &message.Mid, &message.Mid
	}
	return reply, err
}

func requireMember(reading *history.Reading, group string) error {
	if group == "" {
		return errNotMember
	}
	member, err := reading.Member(group)
	if err == nil && !member {
		return errNotMember
	}
	return err
}

type conversation struct {
	ConvType    int32        `json:"convType"`
	ConvTarget  string       `json:"convTarget"`
	ConvLine    int32        `json:"convLine"`
	LastMessage wire.Message `json:"lastMessage"`
}

type conversationPage struct {
	Conversations []conversation `json:"conversations"`
	next
}

func conversations(reading *history.Reading, user string, request *fields, render renderer) (any, error) {
	scope, below, limit := request.scope(user), cmp.Or(request.cursor(), math.MaxInt64), request.limit()
	if request.err != nil {
		return nil, request.err
	}
	listed, more, err := reading.Conversations(scope, below, limit)
	if err != nil {
		return nil, err
	}
	lasts := make([]history.Message, len(listed))
	for i, entry := range listed {
		lasts[i] = entry.Last
	}
	rendered, err := render(lasts)
	reply := conversationPage{make([]conversation, len(listed)), next{HasMore: more}}
	for i, entry := range listed {
		shown := entry.Last.Shown
		reply.Conversations[i] = conversation{shown.Type, shown.Target, shown.Line, rendered[i]}
		reply.Mid, reply.MidStr = &entry.Position, &entry.Position
	}
	return reply, err
}
