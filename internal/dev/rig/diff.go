package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/schema/wildfire"
)

const (
	maxExamples = 10
	// codeUse is well within the minute for which an authCode is good.
	codeUse = 20 * time.Second
)

// Diff is how the pages that users get differ from the simulator's record.
type Diff struct {
	// Checked counts the messages that users should see, once for each way of asking.
	Checked int
	// Wrong counts messages shown with other content, out of order, or to the wrong user.
	Lost, Duplicated, Wrong int
	Examples                []string
}

// Clean reports whether every view equals the record.
func (a Diff) Clean() bool { return a.Lost+a.Duplicated+a.Wrong == 0 }

func (a Diff) String() string {
	return fmt.Sprintf("%d messages checked: %d lost, %d duplicated, %d wrongly shown %q", a.Checked, a.Lost, a.Duplicated, a.Wrong, a.Examples)
}

// DiffViews reads each user's whole history twice: conversation by
// conversation, and across all, which also shows those that they should not have.
func (n Node) DiffViews(ctx context.Context, site *sim.Sim, im *imapi.Server, users []string) (Diff, error) {
	return n.diff(ctx, site, im, users, true)
}

// DiffHistories is DiffViews for a large site. It reads each history once, across all conversations.
func (n Node) DiffHistories(ctx context.Context, site *sim.Sim, im *imapi.Server, users []string) (Diff, error) {
	return n.diff(ctx, site, im, users, false)
}

func (n Node) diff(ctx context.Context, site *sim.Sim, im *imapi.Server, users []string, byConversation bool) (Diff, error) {
	var diff Diff
	for _, user := range users {
		view := site.View(user)
		var code string
		var issued time.Time
		fresh := func() string {
			if time.Since(issued) > codeUse {
				code, issued = im.AuthCode(user), time.Now()
			}
			return code
		}
		all, err := n.scroll(ctx, fresh, Request{Limit: 100})
		if err != nil {
			return diff, err
		}
		diff.compare(user, view, all)
		if !diff.Clean() || !byConversation {
			continue
		}
		for conversation, seen := range view {
			messages, err := n.scroll(ctx, fresh, Request{
				ConvType: &conversation.Type, ConvTarget: conversation.Target, ConvLine: &conversation.Line, Limit: 20,
			})
			if err != nil {
				return diff, err
			}
			diff.compare(user, sim.View{conversation: seen}, messages)
		}
	}
	return diff, nil
}

func (a *Diff) compare(user string, view sim.View, got []Message) {
	type placed struct {
		sim.Conversation
		sim.Seen
	}
	want := map[int64]placed{}
	for conversation, messages := range view {
		for _, seen := range messages {
			want[seen.Mid] = placed{conversation, seen}
		}
	}
	a.Checked += len(want)
	note := func(count *int, format string, args ...any) {
		if *count++; len(a.Examples) < maxExamples {
			a.Examples = append(a.Examples, user+": "+fmt.Sprintf(format, args...))
		}
	}
	shown := map[int64]bool{}
	for i, message := range got {
		is := placed{sim.Conversation{Type: message.ConvType, Target: message.ConvTarget, Line: message.ConvLine}, message.seen()}
		switch {
		case shown[message.Mid]:
			note(&a.Duplicated, "got %d twice", message.Mid)
		case i > 0 && message.Mid > got[i-1].Mid:
			note(&a.Wrong, "got %d out of order", message.Mid)
		case is != want[message.Mid]:
			note(&a.Wrong, "got %.400s, want %.400s", fmt.Sprint(is), fmt.Sprint(want[message.Mid]))
		}
		shown[message.Mid] = true
	}
	for _, mid := range slices.Sorted(maps.Keys(want)) {
		if !shown[mid] {
			note(&a.Lost, "lacks %.400s", fmt.Sprint(want[mid]))
		}
	}
}

// seen words a message as the record does. A placeholder may name the
// original's sender, time and type; anything else in its extra is a leak.
func (m Message) seen() sim.Seen {
	seen := sim.Seen{
		Mid: m.Mid, Sender: m.SenderID, ContentType: m.ContentType, SearchableKey: m.SearchableKey, Text: m.Payload.SearchableContent,
		Detail: m.Payload.Content, Binary: string(m.Payload.BinaryContent), MediaURL: m.Payload.RemoteMediaURL, Extra: m.Payload.Extra,
	}
	var extra map[string]any
	if wildfire.IsPlaceholder(m.ContentType) && json.Unmarshal([]byte(seen.Extra), &extra) == nil {
		maps.DeleteFunc(extra, func(key string, _ any) bool { return key == "s" || key == "ts" || key == "t" })
		if len(extra) == 0 {
			seen.Extra = ""
		}
	}
	return seen
}
