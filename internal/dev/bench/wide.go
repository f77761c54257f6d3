package bench

import (
	"context"
	"fmt"
	"iter"
	"time"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/schema/wildfire"
)

const (
	// wideRows gives about 100 million timeline rows. The small archive has a hundredth.
	wideRows, wideUsers = 100_000_000, 20_000
	smallShare          = 100

	// One user is in many conversations. One group, and one super group, have a message for every hundred rows.
	sociableUser, sociableConversations  = "sociable", 5000
	groupReader, bigGroup, bigSuperGroup = "reader", "big-group", "big-super-group"
	rowsAGroupMessage                    = 100
	// commonWord is in one of every 50 of their messages.
	commonWord = "会议纪要"
)

// wideSizes divide the rows of the small archive and of the large one.
var wideSizes = [2]int{smallShare, 1}

const smallArchive = "the small archive"

// wideArchive is five years of the reference workload with the extreme cases among it.
func (l *lab) wideArchive(ctx context.Context, divisor int) (loaded, error) {
	l.im.SetGroup(bigSuperGroup, imapi.Group{Super: true, SharesHistory: true})
	l.im.SetMember(bigSuperGroup, groupReader, imapi.Member{Joined: time.Now().Add(-2 * fiveYears)})
	rows := l.scaled(wideRows/divisor, 20_000)
	return l.keptArchive(ctx, fmt.Sprintf("wide-%d", rows), func(server *stack.Server, end time.Time) (loaded, error) {
		workload := l.workload(rows + rows/20)
		workload.Users = wideUsers
		return l.load(ctx, server, nil, withExtremes(l.generate(workload, end, fiveYears), rows), rows)
	})
}

// withExtremes repeats ordinary messages into the extreme conversations, evenly over time.
func withExtremes(history iter.Seq[store.Row], rows int) iter.Seq[store.Row] {
	return func(yield func(store.Row) bool) {
		var seen, toGroups, toSociable int
		sociableMessages := min(4*sociableConversations, rows/rowsAGroupMessage*2)
		for row := range history {
			var extra []store.Row
			if body, isBody := row.(*store.Body); isBody && body.ContentType == textType {
				if toGroups < seen/rowsAGroupMessage {
					toGroups++
					extra = append(extra, groupMessages(body, toGroups)...)
				}
				if toSociable < seen*sociableMessages/rows {
					toSociable++
					extra = append(extra, sociableMessage(body, toSociable)...)
				}
			}
			seen++
			for _, row := range append(extra, row) {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// echo copies a body under another mid. The simulator never uses node 0.
func echo(body *store.Body, variant, serial int, to store.Conversation) *store.Body {
	const variants, counters = 4, 1 << 15
	copied := *body
	copied.Mid, copied.Conversation = wildfiretest.NewMid(body.Time, 0, (serial*variants+variant)%counters), to
	if serial%50 == 0 {
		copied.SearchableKey = new(*body.SearchableKey + commonWord)
	}
	return &copied
}

func groupMessages(body *store.Body, serial int) []store.Row {
	plain := echo(body, 0, serial, store.Conversation{Type: wildfire.Group, Target: bigGroup})
	super := echo(body, 1, serial, store.Conversation{Type: wildfire.Group, Target: bigSuperGroup})
	return []store.Row{
		plain, &store.UserRow{Mid: plain.Mid, User: groupReader, Conversation: plain.Conversation, ContentType: textType},
		super, &store.GroupRow{Mid: super.Mid, Group: bigSuperGroup, ContentType: textType},
	}
}

func sociableMessage(body *store.Body, serial int) []store.Row {
	message := echo(body, 2, serial, store.Conversation{Target: sociableUser})
	message.From = sim.UserID(serial % sociableConversations)
	pair := store.Conversation{Target: wildfire.PairTarget(message.From, sociableUser)}
	return []store.Row{message, &store.UserRow{Mid: message.Mid, User: sociableUser, Conversation: pair, ContentType: textType}}
}
