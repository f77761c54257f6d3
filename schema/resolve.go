package schema

import (
	"strings"

	"wfarchive/schema/wildfire"
)

// Normalize fills ShownTarget where the timeline row alone settles it.
// ConvTarget must hold the row's _target, or its _gid in a super group.
func (d *Delivery) Normalize() {
	d.resolveAlone()
	d.keepOdd()
}

func (d *Delivery) resolveAlone() {
	if d.ConvType != wildfire.Private {
		d.ShownTarget = d.ConvTarget
		return
	}
	first, second, paired := strings.Cut(d.ConvTarget, wildfire.PairSeparator)
	switch {
	case !paired || strings.Contains(second, wildfire.PairSeparator):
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
	conv := body.Conversation()
	switch {
	case conv.Target != "":
	case strings.Contains(d.ConvTarget, wildfire.PairSeparator):
		conv = d.Conversation()
	case d.ConvTarget != "":
		conv = ConversationOf(body.Sender, d.ConvType, d.ConvTarget, d.ConvLine)
	default:
		return
	}
	d.ConvType, d.ConvLine, d.ConvTarget = conv.Type, conv.Line, conv.Target
	d.ShownTarget = shownTarget(d.User, body.Sender, conv)
}

func shownTarget(user, sender string, conv Conversation) string {
	if conv.Type != wildfire.Private {
		return conv.Target
	}
	addressed, _ := otherOf(conv.Target, sender)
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
	naming := map[int64]*Delivery{}
	for _, body := range b.Bodies {
		if body.ConvTarget == "" {
			naming[body.Mid] = nil
		}
	}
	for _, row := range b.Deliveries {
		if !row.Resolved() {
			if body := bodyOf(row.Mid); body != nil {
				row.ResolveBy(body)
			}
		}
		if _, wanted := naming[row.Mid]; wanted && row.Resolved() {
			naming[row.Mid] = row
		}
	}
	for _, body := range b.Bodies {
		if row := naming[body.Mid]; row != nil && body.ConvTarget == "" {
			body.ConvType, body.ConvLine, body.ConvTarget = row.ConvType, row.ConvLine, row.ConvTarget
		}
	}
}

// ConversationWithHash finds the conversation of a stored row's body, of which the
// archive keeps only the hash.
func (d *Delivery) ConversationWithHash(hash uint64, sender string) (conv Conversation, found bool) {
	seen := ConversationOf(d.User, d.ConvType, d.ShownTarget, d.ConvLine)
	multicast := ConversationOf(d.ShownTarget, d.ConvType, d.ShownTarget, d.ConvLine)
	robotReply := ConversationOf(sender, d.ConvType, seen.Target, d.ConvLine)
	reversedReply := ConversationOf(sender, d.ConvType, reversePair(seen.Target), d.ConvLine)
	for _, conv := range []Conversation{seen, multicast, robotReply, reversedReply} {
		if conv.Hash() == hash {
			return conv, true
		}
	}
	return Conversation{}, false
}

func reversePair(pair string) string {
	first, second, _ := strings.Cut(pair, wildfire.PairSeparator)
	return second + wildfire.PairSeparator + first
}
