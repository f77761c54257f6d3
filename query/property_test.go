package query_test

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/testenv"
	"wfarchive/query"
	"wfarchive/query/wire"
)

var seed = flag.Uint64("seed", 1, "the seed of the property test")

func asSeen(m wire.Message) seen {
	return seen{m.Mid, m.ConvType, m.ConvLine, m.ContentType, m.ConvTarget, m.SenderID, m.Payload.SearchableContent}
}

func TestEveryNodeAgreesWithTheModel(t *testing.T) {
	t.Parallel()
	redis := testenv.PrivateRedis(t)
	m := newModel(newSite(t), *seed)
	for range historyLength {
		m.add()
	}
	for range historyLength / 4 {
		m.change(&m.facts[m.IntN(len(m.facts))])
	}
	m.flush()
	shared := query.Options{RedisURL: redis.URL(), UserRate: -1}
	nodes := []*node{m.node(shared), m.node(shared), m.node(query.Options{UserRate: -1})}

	// Asked in every round, so that their answers are cached when something changes.
	var regulars []question
	for range 15 {
		regulars = append(regulars, m.question())
	}
	for round := range 6 {
		switch round {
		case 1:
			saveRedis(t, redis.URL())
		case 2:
			redis.Kill()
		case 4:
			// It comes back with the entries of the first round.
			require.NoError(t, redis.Restart(t.Context()))
		}
		before := m.mutate(round, regulars)
		written := make(chan time.Time, 1)
		go func() {
			defer func() { written <- time.Now() }()
			m.flush()
		}()
		for settled := (time.Time{}); settled.IsZero() || time.Now().Before(settled); {
			select {
			case at := <-written:
				settled = at.Add(promised)
			case <-time.After(40 * time.Millisecond):
				m.checkNoLeak(pick(m, nodes...), pick(m, regulars...), before)
			}
		}
		questions := slices.Clone(regulars)
		for range 10 {
			questions = append(questions, m.question())
		}
		for i, q := range questions {
			m.checkPages(nodes[0], q)
			m.checkPages(nodes[1+i%2], q)
		}
		m.checkConversations(pick(m, nodes...), pick(m, people...))
	}
}

// mutate changes messages, above all those on cached pages, and returns the facts as they were.
func (m *model) mutate(round int, regulars []question) []fact {
	before, onScreen := slices.Clone(m.facts), map[int64]bool{}
	for _, q := range regulars {
		for _, s := range q.answer(before)[:min(8, len(q.answer(before)))] {
			onScreen[s.Mid] = true
		}
	}
	for i := range m.facts {
		f := &m.facts[i]
		deleted, holds := f.holders["ann"]
		switch {
		case round == 3 && holds && !deleted && f.kind == 0 && i > 50:
			m.hide(f, "ann")
		case onScreen[f.mid] && m.oneIn(8), m.oneIn(200), f.bodyLate && m.oneIn(10):
			m.change(f)
		}
	}
	for range 20 {
		m.add()
	}
	return before
}

// checkNoLeak holds while a write is under way: whatever is shown was visible before it, or is after.
func (m *model) checkNoLeak(n *node, q question, before []fact) {
	allowed := append(q.answer(before), q.answer(m.facts)...)
	for _, message := range n.page(q.user, q.path, q.request).Data.Messages {
		require.True(m.t, slices.Contains(allowed, asSeen(message)), "%s got %v for %v", q.user, asSeen(message), q.request)
	}
}

func (m *model) checkPages(n *node, q question) {
	want, request := q.answer(m.facts), maps.Clone(q.request)
	for range 2 {
		r, got := n.page(q.user, q.path, request), []seen{}
		for _, message := range r.Data.Messages {
			got = append(got, asSeen(message))
		}
		size := min(len(want), request["limit"].(int))
		require.Equal(m.t, want[:size], got, "%s asks %s %v", q.user, q.path, request)
		require.Equal(m.t, size < len(want), r.Data.HasMore, "%s asks %s %v", q.user, q.path, request)
		if !r.Data.HasMore {
			return
		}
		want, request["startMid"] = want[size:], r.Data.NextStartMidStr
	}
}

func (m *model) checkConversations(n *node, user string) {
	var want, got []seen
	everything := question{user: user, request: object{"before": true}, wants: func(fact, seen) bool { return true }}
	for _, s := range everything.answer(m.facts) {
		if !slices.ContainsFunc(want, func(w seen) bool { return w.Kind == s.Kind && w.Target == s.Target && w.Line == s.Line }) {
			want = append(want, s)
		}
	}
	for request, more := (object{"limit": 8}), true; more; {
		r := n.page(user, listPath, request)
		for _, listed := range r.Data.Conversations {
			got = append(got, asSeen(listed.LastMessage))
		}
		request["startMid"], more = r.Data.NextStartMid, r.Data.HasMore
	}
	require.ElementsMatch(m.t, want, got, user)
}
