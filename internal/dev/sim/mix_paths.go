package sim

import (
	"context"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// path is one way in which Wildfire or its operator writes, and how often a mix takes it.
type path struct {
	name   string
	weight int
	take   func(*actor, context.Context) error
}

var paths = []path{
	{"private or group message", 130, sending(func(*actor, *Message) {})},
	{"any kind of content", 12, sending(func(a *actor, m *Message) { anyKind(a.rand, a.sim.opts.Upload, m, pick(a.rand, a.users)) })},
	{"directed", 8, sending(func(a *actor, m *Message) { *m = a.inGroup(2) })},
	{"other line", 6, sending(func(a *actor, m *Message) { m.Line = 1 + a.rand.Int32N(2) })},
	{"note to self", 1, sending(func(a *actor, m *Message) { m.Type, m.Target = wildfire.Private, m.From })},
	{"chatroom", 2, sending(func(_ *actor, m *Message) { m.Type, m.Target = wildfire.Chatroom, "lobby" })},
	{"channel owner", 3, sending(func(a *actor, m *Message) {
		m.Type, m.Target, m.From, m.To = wildfire.Channel, mixChannel, a.users[0], a.someUsers(a.rand.IntN(3))
	})},
	{"channel subscriber", 2, sending(func(a *actor, m *Message) {
		m.Type, m.Target, m.From = wildfire.Channel, mixChannel, pick(a.rand, a.users[1:6])
	})},
	{"multicast", 4, sending(func(a *actor, m *Message) { m.Type, m.Target, m.To = wildfire.Private, "", a.someUsers(4) })},
	{"robot reply", 3, sending(func(a *actor, m *Message) {
		pair := a.someUsers(2)
		m.Type, m.From, m.Target, m.InChatWith = wildfire.Private, "bot", pair[0], pair[1]
	})},
	// Neither lifetime ends during a run, so a view does not depend on when it is taken.
	{"expired", 2, sending(func(_ *actor, m *Message) { m.At, m.Expire = time.Now().Add(-time.Hour), time.Minute })},
	{"expiring", 2, sending(func(_ *actor, m *Message) { m.Expire = 1000 * time.Hour })},
	{"import", 5, sending(func(a *actor, m *Message) { m.At, m.Imported = a.between(a.monthsAgo(9), a.monthsAgo(1)), true })},
	{"rows before body", 12, sending(func(_ *actor, m *Message) { m.RowsFirst = true })},
	{"lost body", 1, sending(func(_ *actor, m *Message) { m.LoseBody = true })},
	{"lost row", 1, sending(func(_ *actor, m *Message) { m.LoseRowOf = m.From })},
	{"stopped by the word filter", 2, filtering((*Sim).SendStopped)},
	{"masked by the word filter", 2, filtering((*Sim).SendMasked)},
	{"recall overtakes", 1, sending(func(_ *actor, m *Message) { m.Overtaken = RecallLandsLast })},
	{"recall is overwritten", 1, sending(func(_ *actor, m *Message) { m.Overtaken = OriginalLandsLast })},

	{"recall", 8, changing(func(ctx context.Context, a *actor, m sent) error { return a.sim.Recall(ctx, m.mid, Change{}) })},
	{"multicast recall", 1, (*actor).recallMulticast},
	{"edit", 6, changing(func(ctx context.Context, a *actor, m sent) error {
		a.intact = append(a.intact, m)
		return a.sim.Edit(ctx, m.mid, randomContent(a.rand, a.sim.opts.Upload, nil), Change{Redeliver: a.rand.IntN(2) == 0})
	})},
	{"admin delete", 2, changing(func(ctx context.Context, a *actor, m sent) error {
		return a.sim.AdminDelete(ctx, m.mid, Change{By: "admin"})
	})},
	{"bare delete", 2, changing(func(ctx context.Context, a *actor, m sent) error { return a.sim.DeleteBody(ctx, m.mid) })},
	{"user deletes", 4, changing(func(ctx context.Context, a *actor, m sent) error {
		a.intact = append(a.intact, m)
		return a.sim.DeleteForUser(ctx, m.by, m.mid)
	})},
	{"clear conversation", 1, (*actor).clearConversation},
	{"destroy user", 1, (*actor).destroyGuest},

	{"join", 3, func(a *actor, _ context.Context) error {
		a.sim.Join(pick(a.rand, mixGroupIDs), time.Time{}, pick(a.rand, a.users))
		return nil
	}},
	{"leave", 3, func(a *actor, _ context.Context) error {
		m := a.inGroup(0)
		a.sim.Leave(m.Target, m.From)
		a.sim.Join(m.Target, time.Time{}, pick(a.rand, a.users[:3]))
		return nil
	}},
	{"group turns super", 1, func(a *actor, _ context.Context) error {
		a.sim.SetGroup(turningGroup, Group{Super: true})
		return nil
	}},
	{"change a name", 6, (*actor).changeAName},
	{"dismiss group", 1, (*actor).dismissGroup},
	{"change subscribers", 1, (*actor).changeSubscribers},
	{"reuse id", 1, (*actor).reuseID},

	{"hourly purge", 1, func(a *actor, ctx context.Context) error { return a.sim.HourlyPurge(ctx, time.Time{}) }},
	{"operator purge", 1, (*actor).purge},
	{"truncate", 1, func(a *actor, ctx context.Context) error {
		month := wildfiretest.BodyShard(schema.FirstMid(a.monthsAgo(28+a.rand.IntN(5))), a.sim.opts.Zone)
		return a.sim.Truncate(ctx, store.Table{Kind: store.Bodies, Shard: month})
	}},
}

// sending is a path that sends an ordinary message after adjusting it.
func sending(adjust func(*actor, *Message)) func(*actor, context.Context) error {
	return func(a *actor, ctx context.Context) error {
		m := a.chat()
		adjust(a, &m)
		return a.send(ctx, m)
	}
}

// filtering is a path that sends a banned word.
func filtering(send func(*Sim, context.Context, Message) (int64, error)) func(*actor, context.Context) error {
	return func(a *actor, ctx context.Context) error {
		m := a.chat()
		m.Text += BannedWord
		_, err := send(a.sim, ctx, m)
		return err
	}
}

func (a *actor) send(ctx context.Context, m Message) error {
	mid, err := a.sim.Send(ctx, m)
	if err == nil && m.Overtaken == NotRecalled {
		a.intact = append(a.intact, sent{mid, m.From})
	}
	return err
}

// changing is a path that acts on an earlier message, usually a recent one, and then forgets it.
func changing(act func(context.Context, *actor, sent) error) func(*actor, context.Context) error {
	return func(a *actor, ctx context.Context) error {
		if len(a.intact) == 0 {
			if err := a.send(ctx, a.chat()); err != nil {
				return err
			}
		}
		i := len(a.intact) - 1 - skewed(a.rand, len(a.intact))
		m := a.intact[i]
		a.intact = slices.Delete(a.intact, i, i+1)
		return act(ctx, a, m)
	}
}

func (a *actor) recallMulticast(ctx context.Context) error {
	m := a.private()
	m.Target, m.To = "", a.someUsers(4)
	mid, err := a.sim.Send(ctx, m)
	if err != nil {
		return err
	}
	return a.sim.Recall(ctx, mid, Change{To: m.To[:2]})
}

// exchange has the two ends of a private message write to each other a few times.
func (a *actor) exchange(ctx context.Context, m Message) error {
	for range 3 {
		m.From, m.Target, m.Content = m.Target, m.From, randomContent(a.rand, a.sim.opts.Upload, nil)
		if err := a.send(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (a *actor) clearConversation(ctx context.Context) error {
	m := a.scratch()
	if err := a.exchange(ctx, m); err != nil {
		return err
	}
	return a.sim.ClearConversation(ctx, m.From, m.seenBy(m.From))
}

// destroyGuest destroys a user made for the purpose, who has no old messages.
func (a *actor) destroyGuest(ctx context.Context) error {
	guest := "guest" + strconv.FormatInt(a.guests.Add(1), 10)
	for _, host := range a.someUsers(2) {
		if err := a.exchange(ctx, Message{From: guest, Target: host}); err != nil {
			return err
		}
	}
	return a.sim.DestroyUser(ctx, guest)
}

// purge cuts a month later each time, and takes each form in turn.
func (a *actor) purge(ctx context.Context) error {
	n := int(a.purges.Add(1))
	forms := []Purge{{}, {ByDate: true}, {Limit: 1}, {ByDate: true, Limit: 5}}
	p := forms[(uint64(n)+a.seed)%uint64(len(forms))]
	p.Before = a.monthsAgo(max(32-n, MixPurgedMonths))
	return a.sim.Purge(ctx, p)
}
