package schema

import "strings"

// Normalize fills ShownTarget where the timeline row alone settles it.
// ConvTarget must hold the row's _target, or its _gid in a super group.
func (d *Delivery) Normalize() {
	d.placeAlone()
	d.keepOdd()
}

func (d *Delivery) placeAlone() {
	if d.ConvType != Private {
		d.ShownTarget = d.ConvTarget
		return
	}
	first, second, paired := strings.Cut(d.ConvTarget, pairSeparator)
	switch {
	case !paired || strings.Contains(second, pairSeparator):
		// A row from before 2023-02, or a robot's reply: only the body can tell.
	case d.User == first:
		d.ShownTarget = second
	case d.User == second || first == second:
		// A multicast names its sender twice.
		d.ShownTarget = first
	}
}

// Resolved reports whether the row knows the conversation that its user sees.
func (d *Delivery) Resolved() bool { return d.ShownTarget != "" }

// ResolveBy completes a row from its body. The row stays as it is if neither
// knows the conversation.
func (d *Delivery) ResolveBy(body *Body) {
	home := body.Conversation()
	switch {
	case home.Target != "":
	case strings.Contains(d.ConvTarget, pairSeparator):
		home = d.Conversation()
	case d.ConvTarget != "":
		home = ConversationOf(body.Sender, d.ConvType, d.ConvTarget, d.ConvLine)
	default:
		return
	}
	d.ConvType, d.ConvLine, d.ConvTarget = home.Type, home.Line, home.Target
	d.ShownTarget = shownTarget(d.User, body.Sender, home)
}

func shownTarget(user, sender string, home Conversation) string {
	if home.Type != Private {
		return home.Target
	}
	addressed, _ := otherOf(home.Target, sender)
	if user == sender {
		return addressed
	}
	// A robot addresses both users of the chat that it replies into.
	if peer, inChat := otherOf(addressed, user); inChat {
		return peer
	}
	return sender
}

// Resolve lets the bodies and timeline rows of a batch complete each other.
func (b *Batch) Resolve() {
	var bodies map[int64]*Body
	bodyOf := func(mid int64) *Body {
		if bodies == nil {
			bodies = make(map[int64]*Body, len(b.Bodies))
			for _, body := range b.Bodies {
				if body.Sender != "" {
					bodies[body.Mid] = body
				}
			}
		}
		return bodies[mid]
	}
	homes := map[int64]*Delivery{}
	for _, body := range b.Bodies {
		if body.ConvTarget == "" {
			homes[body.Mid] = nil
		}
	}
	for _, row := range b.Deliveries {
		if !row.Resolved() {
			if body := bodyOf(row.Mid); body != nil {
				row.ResolveBy(body)
			}
		}
		if _, wanted := homes[row.Mid]; wanted && row.Resolved() {
			homes[row.Mid] = row
		}
	}
	for _, body := range b.Bodies {
		if row := homes[body.Mid]; row != nil && body.ConvTarget == "" {
			body.ConvType, body.ConvLine, body.ConvTarget = row.ConvType, row.ConvLine, row.ConvTarget
		}
	}
}

// HomeWithHash finds the conversation of a stored row's body, of which the
// archive keeps only the hash.
func (d *Delivery) HomeWithHash(hash uint64, sender string) (home Conversation, found bool) {
	seen := ConversationOf(d.User, d.ConvType, d.ShownTarget, d.ConvLine)
	multicast := ConversationOf(d.ShownTarget, d.ConvType, d.ShownTarget, d.ConvLine)
	robotReply := ConversationOf(sender, d.ConvType, seen.Target, d.ConvLine)
	reversedReply := ConversationOf(sender, d.ConvType, reversePair(seen.Target), d.ConvLine)
	for _, home := range []Conversation{seen, multicast, robotReply, reversedReply} {
		if home.Hash() == hash {
			return home, true
		}
	}
	return Conversation{}, false
}

func reversePair(pair string) string {
	first, second, _ := strings.Cut(pair, pairSeparator)
	return second + pairSeparator + first
}
