package history

import (
	"math"
	"slices"
	"time"

	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

// candidate is one mid in one conversation, with every row that the user's own
// timeline and the super group's hold for it.
type candidate struct {
	shown      schema.Conversation
	mid        int64
	own, super []Row
}

func (c candidate) appendKeys(keys []bodyKey) []bodyKey {
	start := len(keys)
	for _, rows := range [][]Row{c.own, c.super} {
		for _, row := range rows {
			if key := (bodyKey{row.Conv, c.mid}); !slices.Contains(keys[start:], key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// visible is the one place that decides whether the user may see a message.
// It returns the version to show, or nil.
func (r *Reading) visible(c candidate, stored []*schema.Body) *schema.Body {
	body, hidden := r.view.Rules.Current(stored)
	if body == nil || hidden || body.Expired(r.began) || r.withheld(c) || r.removed(c, body.Sender) {
		return nil
	}
	own, super := r.grant(r.user, c.own), r.grant("", c.super)
	if first, known := r.firstReadable[c.shown.Target]; !known || c.mid < first || !r.addressed(body, c.super, stored) {
		super = rules.GrantsNothing
	}
	grant := max(own, super)
	if own == rules.GrantsPlaceholder || super == rules.GrantsPlaceholder {
		grant = rules.GrantsPlaceholder
	}
	inChatroom := c.shown.Type == wildfire.Chatroom
	if !grant.Covers(body) || inChatroom && (!r.store.chatrooms || !r.addressed(body, nil, stored)) {
		return nil
	}
	if body.ExpireSeconds > 0 {
		r.Basis.endBy(schema.MidTime(body.Mid).Add(time.Duration(body.ExpireSeconds) * time.Second))
	}
	if end := r.retainedUntil(c); end.After(r.began) {
		r.Basis.endBy(end)
	}
	return body
}

// withheld reports whether an operator has hidden a message from the user, or it is of their id's earlier holder.
func (r *Reading) withheld(c candidate) bool {
	return c.mid < r.view.Rules.OpenTo(r.user).From ||
		r.view.Rules.Withheld(r.user, schema.ConversationOf(r.user, c.shown.Type, c.shown.Target, c.shown.Line), c.mid)
}

// removed reports whether retention or an erasure has taken a message from the
// user. What only another's hold keeps, or one that came too late, is for auditors.
// The sender may be unknown.
func (r *Reading) removed(c candidate, sender string) bool {
	if r.removals.Count == 0 {
		return false
	}
	row := &schema.Delivery{Mid: c.mid, ConvType: c.shown.Type, ShownTarget: c.shown.Target}
	if len(c.own) > 0 && c.shown.Type != wildfire.Chatroom {
		row.User = r.user
	}
	facts := rules.MessageFacts{Mid: c.mid, Sender: sender, Conv: row.Seen().Name()}
	return r.removals.RowLapsed(row, facts)
}

// retainedUntil returns when a message falls due, or the zero time if never.
func (r *Reading) retainedUntil(c candidate) time.Time {
	if len(r.removals.Retention) == 0 {
		return time.Time{}
	}
	period := r.removals.Period(schema.ConversationOf(r.user, c.shown.Type, c.shown.Target, c.shown.Line).Name())
	if period == 0 {
		return time.Time{}
	}
	return schema.MidTime(c.mid).Add(period + time.Millisecond)
}

// addressed reports whether a message that a whole group shares is meant for
// the user. A directed one is for its sender and the recipient that it names, if any.
func (r *Reading) addressed(body *schema.Body, rows []Row, stored []*schema.Body) bool {
	directed := slices.ContainsFunc(rows, func(row Row) bool { return row.Directed }) ||
		slices.ContainsFunc(stored, func(b *schema.Body) bool { return b.Recipient != "" })
	return !directed || body.Sender == r.user || slices.ContainsFunc(stored, func(b *schema.Body) bool { return b.Recipient == r.user })
}

// grant judges the rows of one mid in one timeline.
func (r *Reading) grant(owner string, rows []Row) rules.Grant {
	if len(rows) == 0 {
		return rules.GrantsNothing
	}
	deliveries := make([]*schema.Delivery, len(rows))
	for i, row := range rows {
		deliveries[i] = row.delivery(owner)
	}
	return r.view.Rules.Grant(deliveries, rows[0].Conv)
}

func (row Row) delivery(owner string) *schema.Delivery {
	d := &schema.Delivery{
		User: owner, ConvType: row.Shown.Type, ShownTarget: row.Shown.Target, ConvLine: row.Shown.Line,
		Mid: row.Mid, Version: row.Version, DeletedAt: row.DeletedAt,
	}
	if row.Placeholder {
		d.ContentType = wildfire.RecallType
	}
	return d
}

// grantsAny reports whether rows, sorted by mid, grant anything.
func (r *Reading) grantsAny(owner string, rows []Row) bool {
	for len(rows) > 0 {
		n := runOf(rows, rows[0].Mid)
		if r.grant(owner, rows[:n]) != rules.GrantsNothing {
			return true
		}
		rows = rows[n:]
	}
	return false
}

// runOf counts the leading rows with this mid.
func runOf(rows []Row, mid int64) int {
	n := 0
	for n < len(rows) && rows[n].Mid == mid {
		n++
	}
	return n
}

// Member reports whether the user is in a group now.
func (r *Reading) Member(group string) (bool, error) {
	first, err := r.readableFrom(group)
	return first < math.MaxInt64, err
}

// readableFrom returns the lowest mid of a super group that the user may read.
func (r *Reading) readableFrom(group string) (int64, error) {
	if first, known := r.firstReadable[group]; known {
		return first, nil
	}
	standing, err := r.store.im.Standing(r.ctx, group, r.user)
	if err != nil {
		return math.MaxInt64, err
	}
	r.Basis.endBy(standing.Until)
	r.firstReadable[group] = math.MaxInt64
	if standing.Member {
		r.firstReadable[group] = schema.FirstMid(standing.Since)
	}
	return r.firstReadable[group], nil
}
