package sim

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"wfarchive/schema/wildfire"
)

// Mix is traffic that takes every write path, on a small site with awkward user ids.
//
// Purges cut only into what is older than MixPurgedMonths. People delete nothing that old,
// except as part of a conversation that they clear.
type Mix struct {
	sim     *Sim
	seed    uint64
	began   time.Time
	users   []string
	streams atomic.Uint64
	guests  atomic.Int64
	purges  atomic.Int64

	mu    sync.Mutex
	taken map[string]int
}

const (
	mixChannel = "news"
	// turningGroup is ordinary in the history, and becomes a super group during the run.
	turningGroup = "turning"
	// Conversations are cleared on scratchLine, among the first few users.
	scratchLine  = 7
	scratchUsers = 6
	// MixPurgedMonths is the age of the youngest message that a mix purges.
	MixPurgedMonths = 18
)

var mixGroups = map[string]Group{
	"team": {}, "家人": {}, turningGroup: {},
	"super-closed": {Super: true}, "super-open": {Super: true, SharesHistory: true},
}

var mixGroupIDs = slices.Sorted(maps.Keys(mixGroups))

// NewMix sets up the site and writes its history, about 1,500 rows. Start the archive afterwards,
// as old-style rows exist only in history. On MongoDB let it copy that history before Run, since a
// purge there leaves nothing to recover a row from.
func (s *Sim) NewMix(ctx context.Context, seed uint64) (*Mix, error) {
	// Among these are ids that differ only by case, that sort differently in UTF-8 and UTF-16,
	// that start with another id, and that hash to Java's lowest integer.
	m := &Mix{sim: s, seed: seed, began: time.Now(), taken: map[string]int{}, users: []string{
		"alice", "Alice", "alice2", "bob", "张三", "a😀", "a～", "o'brien", "polygenelubricants",
	}}
	for i := range 11 {
		m.users = append(m.users, UserID(i))
	}
	s.listUsers(m.users)
	s.SetRobot("bot", "小助手", m.users[0])
	s.SetChatroom("lobby", "茶水间")
	a := m.newActor()
	for _, id := range mixGroupIDs {
		s.SetGroup(id, mixGroups[id])
		s.Join(id, siteFounded, a.someUsers(6)...)
	}
	s.SetChannel(mixChannel, m.users[0], m.users[1:6]...)
	return m, a.writeHistory(ctx)
}

// Run acts until w.Rows or the end of ctx, finishing the actions under way. Of w it uses only
// Rows, RowsPerSecond and Connections. Each connection takes every path once in about 1,000 rows.
// It may be called again.
func (m *Mix) Run(ctx context.Context, w Workload) error {
	return m.sim.drive(ctx, w, func(ctx context.Context, proceed func() bool) error {
		a := m.newActor()
		for {
			for _, p := range a.shuffledPaths() {
				if !proceed() {
					return nil
				}
				if err := p.take(a, ctx); err != nil {
					return fmt.Errorf("%s: %w", p.name, err)
				}
				m.mu.Lock()
				m.taken[p.name]++
				m.mu.Unlock()
			}
		}
	})
}

// Taken counts how often Run took each write path. Those not yet taken are listed with 0.
func (m *Mix) Taken() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts := map[string]int{}
	for _, p := range paths {
		counts[p.name] = m.taken[p.name]
	}
	return counts
}

// actor is one connection's part in a mix. It changes only messages that it sent itself.
type actor struct {
	*Mix
	rand   *rand.Rand
	intact []sent
}

type sent struct {
	mid int64
	by  string
}

func (m *Mix) newActor() *actor {
	return &actor{Mix: m, rand: rand.New(rand.NewPCG(m.seed, m.streams.Add(1)))}
}

func (a *actor) shuffledPaths() []path {
	var deck []path
	for _, p := range paths {
		deck = append(deck, slices.Repeat([]path{p}, p.weight)...)
	}
	a.rand.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (a *actor) someUsers(n int) []string {
	users := make([]string, n)
	for i, index := range a.rand.Perm(len(a.users))[:n] {
		users[i] = a.users[index]
	}
	return users
}

func (a *actor) monthsAgo(n int) time.Time { return a.began.AddDate(0, -n, 0) }

func (a *actor) between(from, to time.Time) time.Time {
	return from.Add(time.Duration(a.rand.Int64N(int64(to.Sub(from)))))
}

func (a *actor) private() Message {
	pair := a.someUsers(2)
	return Message{From: pair[0], Target: pair[1], Content: randomContent(a.rand, a.sim.opts.Upload, nil)}
}

func (a *actor) scratch() Message {
	m, order := a.private(), a.rand.Perm(scratchUsers)
	m.From, m.Target, m.Line = a.users[order[0]], a.users[order[1]], scratchLine
	return m
}

// inGroup is a message from a present member, directed to up to that many others.
func (a *actor) inGroup(directed int) Message {
	m := a.private()
	m.Type, m.Target = wildfire.Group, pick(a.rand, mixGroupIDs)
	a.sim.mu.Lock()
	defer a.sim.mu.Unlock()
	members := a.sim.groups[m.Target].members
	for i, index := range a.rand.Perm(len(members))[:min(1+directed, len(members))] {
		if i == 0 {
			m.From = members[index]
		} else {
			m.To = append(m.To, members[index])
		}
	}
	return m
}

func (a *actor) chat() Message {
	if a.rand.IntN(2) == 0 {
		return a.private()
	}
	return a.inGroup(0)
}

func (a *actor) writeHistory(ctx context.Context) error {
	s := a.sim
	ages := []struct {
		from, to time.Time
		era      Era
	}{
		{date(2021, time.March), date(2021, time.October), NoConversation},
		{date(2022, time.March), date(2022, time.December), OneSided},
		{a.monthsAgo(44), a.monthsAgo(37), Current},
		{a.monthsAgo(33), a.monthsAgo(26), Current},
		{a.monthsAgo(26), a.monthsAgo(18), Current},
		{a.monthsAgo(13), a.monthsAgo(12), Current},
	}
	for _, age := range ages {
		for i := range 60 {
			m := a.chat()
			if age.era == Current && i%6 == 5 {
				m = a.scratch()
			}
			m.At, m.LoseBody = a.between(age.from, age.to), i == 1
			// An old-style row takes its conversation from the body, so a bare body cannot have one.
			if !s.bareBodies {
				m.Era = age.era
			}
			if i == 0 {
				year, month, _ := age.to.Date()
				m.At, m.NeighbourTable = time.Date(year, month, 1, 0, 30, 0, 0, s.opts.Zone), true
			}
			mid, err := s.Send(ctx, m)
			switch {
			case err == nil && i%20 == 2:
				err = s.Edit(ctx, mid, randomContent(a.rand, a.sim.opts.Upload, nil), Change{})
			case err == nil && i%20 == 3:
				err = s.Recall(ctx, mid, Change{At: m.At.Add(time.Minute)})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func date(year int, month time.Month) time.Time {
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}
