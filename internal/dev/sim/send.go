package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/dev/sim/store"
	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/schema/wildfire"
)

// Send writes a message and returns its mid once every row is committed.
func (s *Sim) Send(ctx context.Context, m Message) (int64, error) {
	e, err := s.send(ctx, m)
	if err != nil {
		return 0, err
	}
	return e.mid, nil
}

func (s *Sim) send(ctx context.Context, m Message) (*entry, error) {
	s.sending.RLock()
	defer s.sending.RUnlock()
	e, rows, err := s.plan(m)
	if err != nil {
		return nil, err
	}
	bodies := []*store.Body{s.body(e, e.payload)}
	if m.LoseBody {
		bodies = nil
	}
	if m.Overtaken != NotRecalled {
		if err := s.removeBody(ctx, e); err != nil {
			return nil, err
		}
		rows = append(rows, s.recallUnwritten(e)...)
		bodies = append(bodies, s.body(e, e.payload))
		if m.Overtaken == OriginalLandsLast {
			slices.Reverse(bodies)
		}
	}
	first := func() error { return s.writeBodies(ctx, bodies) }
	second := func() error { return s.insertEach(ctx, rows) }
	if m.RowsFirst {
		first, second = second, first
	}
	if err := first(); err != nil {
		return nil, err
	}
	if m.Between != nil {
		m.Between()
	}
	if err := second(); err != nil {
		return nil, err
	}
	e.hasBody = len(bodies) > 0
	s.record(e, rows)
	return e, nil
}

// writeBodies inserts a message's first body and writes any other over it.
func (s *Sim) writeBodies(ctx context.Context, bodies []*store.Body) (err error) {
	for i, b := range bodies {
		if i == 0 {
			err = s.insert(ctx, b)
		} else {
			err = s.upsert(ctx, b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// plan gives a message its mid and its timeline rows.
func (s *Sim) plan(m Message) (*entry, []store.Row, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.From == "" || m.Target == "" && (m.Type != wildfire.Private || len(m.To) == 0):
		return nil, nil, errors.New("a message needs From, and a Target unless it is a multicast")
	case m.Type == wildfire.Group && s.groups[m.Target] == nil:
		return nil, nil, fmt.Errorf("no group %q: call SetGroup or Join first", m.Target)
	case m.Type == wildfire.Channel && s.channels[m.Target].owner == "":
		return nil, nil, fmt.Errorf("no channel %q: call SetChannel first", m.Target)
	}
	m.At = s.timeOf(m.At)
	e := &entry{Message: m, mid: s.nextMid(m.At), payload: m.payload()}
	e.super = m.Type == wildfire.Group && s.groups[m.Target].Super
	e.table = store.Table{Kind: store.Bodies, Shard: wildfiretest.BodyShard(e.mid, s.opts.Zone)}
	if m.NeighbourTable {
		step := 1
		if m.At.In(s.opts.Zone).Day() <= 15 {
			step = 35
		}
		e.table.Shard = (e.table.Shard + step) % 36
	}
	if e.super {
		return e, s.groupRows(e), nil
	}
	written, recipients := m.At, s.recipients(e)
	if m.Imported {
		written = time.Now()
	}
	if m.LoseRowOf != "" {
		recipients = without(recipients, m.LoseRowOf)
	}
	return e, s.userRows(e, recipients, e.payload.Type, m.Era, written), nil
}

// recipients are the users whom the message would reach now.
func (s *Sim) recipients(e *entry) []string {
	withSender := func(others ...string) []string { return append([]string{e.From}, without(others, e.From)...) }
	switch {
	case e.super, e.Type == wildfire.Chatroom:
		return nil
	case e.isMulticast():
		return e.To
	case e.InChatWith != "":
		// A robot with a callback has no timeline.
		return []string{e.Target, e.InChatWith}
	case e.Type == wildfire.Private:
		return withSender(e.Target)
	case e.Type == wildfire.Channel && e.From != s.channels[e.Target].owner:
		return withSender(s.channels[e.Target].owner)
	case len(e.To) > 0:
		return withSender(e.To...)
	case e.Type == wildfire.Channel:
		return withSender(s.channels[e.Target].subscribers...)
	}
	return withSender(s.groups[e.Target].members...)
}

func (s *Sim) userRows(e *entry, users []string, contentType int32, era Era, written time.Time) []store.Row {
	common := store.UserRow{Mid: e.mid, Conversation: e.rowConversation(era), Time: written}
	if era != NoConversation {
		common.ContentType, common.Directing = contentType, len(e.To) > 0 && !e.isMulticast()
	}
	values, rows := make([]store.UserRow, len(users)), make([]store.Row, len(users))
	for i, user := range users {
		values[i] = common
		values[i].User, values[i].Shard, values[i].Seq = user, wildfire.TimelineShard(user), s.nextSeq(user, e.mid)
		rows[i] = &values[i]
	}
	return rows
}

func (s *Sim) groupRows(e *entry) []store.Row {
	if e.LoseRowOf != "" {
		return nil
	}
	return []store.Row{&store.GroupRow{
		Shard: wildfire.TimelineShard(e.Target), Mid: e.mid, Sender: e.From, Group: e.Target, Line: e.Line,
		Seq: s.nextSeq(e.Target, e.mid), PersistFlag: e.payload.PersistFlag, To: e.To,
		ContentType: e.payload.Type, Duration: e.payload.ExpireDuration, Time: e.At,
	}}
}

func (s *Sim) nextSeq(owner string, mid int64) int64 {
	seq := max(s.seqs[owner]+1, mid)
	s.seqs[owner] = seq
	return seq
}

// body is the row that stores a payload under the message's mid.
func (s *Sim) body(e *entry, payload *wildfire.MessageContent) *store.Body {
	data, _ := payload.MarshalVT() // Only a wrongly sized buffer can fail, and it sizes its own.
	if s.opts.XOR {
		for i := range data {
			data[i] ^= 0xBD
		}
	}
	b := &store.Body{
		Shard: e.table.Shard, Mid: e.mid, From: e.From, Data: data, ContentType: payload.Type, Time: e.At,
		Conversation: store.Conversation{Type: e.Type, Target: e.bodyTarget(), Line: e.Line},
	}
	if !s.opts.NoRemoteSearch {
		b.SearchableKey = &payload.SearchableContent
	}
	if len(e.To) > 0 && !e.isMulticast() {
		b.To = e.To[0]
	}
	return b
}
