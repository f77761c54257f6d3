package query_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// The model keeps plain facts about each message, and works out pages by brute
// force. It shares no logic with the product.

var (
	people = []string{"ann", "ben", "张三", `o'\`}
	// Each letter has spellings that search must treat alike.
	letters = [][]string{{"a", "A", "Ａ"}, {"я", "Я"}, {"カ", "ｶ"}, {"项"}, {"😀"}, {"%", "％"}, {"_"}, {"'"}, {`\`}, {"?"}, {"{x:y}"}}
	// joined says from which message on each member may read a super group.
	joined = map[string]map[string]int{
		"open":   {"ann": 0, "ben": 0, "张三": 0},
		"closed": {"ann": 0, "ben": 600, `o'\`: 1500},
	}
)

const (
	historyLength = 3000
	deleteTime    = 1_800_000_000_000
)

// hourly spreads the history over months, so that pages cross every bound in time.
func hourly(n int) int64 { return nth(n * 3600) }

type fact struct {
	chat
	word []int
	// holders maps each timeline that lists the message to whether its owner deleted it.
	holders                                 map[string]bool
	bodyLate, bodyGone, recallRow, recalled bool
}

type model struct {
	*site
	*rand.Rand
	facts []fact
	clock int
}

func newModel(s *site, seed uint64) *model {
	s.im.SetGroup("open", imapi.Group{Super: true, SharesHistory: true})
	s.im.SetGroup("closed", imapi.Group{Super: true})
	for user := range joined["open"] {
		s.im.SetMember("open", user, imapi.Member{Joined: schema.MidTime(hourly(2000))})
	}
	s.im.SetMember("open", `o'\`, imapi.Member{Removed: true})
	for user, since := range joined["closed"] {
		s.im.SetMember("closed", user, imapi.Member{Joined: schema.MidTime(hourly(since))})
	}
	return &model{site: s, Rand: rand.New(rand.NewPCG(seed, 1))}
}

func pick[T any](m *model, from ...T) T { return from[m.IntN(len(from))] }

func (m *model) oneIn(n int) bool { return m.IntN(n) == 0 }

func (m *model) write(length int) (word []int, text string) {
	for range length {
		letter := m.IntN(len(letters))
		word, text = append(word, letter), text+pick(m, letters[letter]...)
	}
	return word, text
}

func (m *model) some() []string {
	return append([]string{"ann"}, slices.DeleteFunc(slices.Clone(people[1:]), func(string) bool { return m.oneIn(3) })...)
}

// add sends a new message, now and then with a mid from the past.
func (m *model) add() {
	m.clock++
	f := fact{chat: chat{mid: hourly(m.clock), from: pick(m, people...), contentType: pick[int32](m, 1, 1, 1, 3), homeless: m.oneIn(15)}}
	if m.oneIn(20) {
		f.mid = hourly(m.IntN(m.clock)) + int64(m.clock)
	}
	f.word, f.text = m.write(1 + m.IntN(5))
	f.line, f.expire = pick[int32](m, 0, 0, 0, 0, 1), pick[int32](m, 0, 0, 0, 0, 0, 0, 0, 0, 60, 2e9)
	switch m.IntN(10) {
	case 0, 1, 2:
		f.from, f.to = pick(m, "ann", "ann", "张三"), pick(m, "ben", "ben", `o'\`)
		if m.oneIn(2) {
			f.from, f.to = f.to, f.from
		}
	case 3:
		f.to, f.readers = f.from, m.some() // a multicast
	case 4, 5:
		f.kind, f.to, f.readers = pick[int32](m, wildfire.Group, wildfire.Group, wildfire.Channel), "plain", m.some()
	default:
		f.kind, f.to = wildfire.Group, pick(m, "open", "closed")
		// Both groups began as ordinary ones.
		if f.super = m.clock > 400; !f.super {
			f.readers = m.some()
		} else if f.directed = m.oneIn(8); f.directed {
			f.recipient = pick(m, "", "ann", "ben")
		}
	}
	f.holders = map[string]bool{}
	for _, owner := range f.owners() {
		f.holders[owner] = false
	}
	if f.bodyLate = m.oneIn(25); !f.bodyLate {
		m.putText(f.chat)
	}
	m.putRows(f.chat, 1, 0, f.owners()...)
	m.facts = append(m.facts, f)
}

// change does one thing to a message.
func (m *model) change(f *fact) {
	f.homeless = m.oneIn(5)
	switch action := m.IntN(6); {
	case f.bodyLate:
		f.bodyLate = false
		m.putText(f.chat)
	case f.recalled || f.bodyGone || slices.ContainsFunc(f.owners(), func(owner string) bool { return f.holders[owner] }):
	case f.recallRow || action == 0:
		f.recalled, f.recallRow = true, true
		m.recall(f.chat)
	case action == 1:
		f.recallRow = true
		m.putRows(f.chat, wildfire.RecallType, 0, f.owners()...)
	case action == 2:
		f.word, f.text = m.write(3)
		m.putText(f.chat)
	case action == 3:
		f.bodyGone = true
		m.putBody(f.chat, nil, deleteTime)
	case action == 4:
		m.hide(f, pick(m, f.owners()...))
	default:
		m.putRows(f.chat, 1, 0, f.owners()...) // delivered again
	}
}

func (m *model) hide(f *fact, owner string) {
	holders := map[string]bool{owner: true}
	for other, deleted := range f.holders {
		holders[other] = holders[other] || deleted
	}
	f.holders = holders
	m.putRows(f.chat, 1, deleteTime, owner)
	if f.recallRow {
		m.putRows(f.chat, wildfire.RecallType, deleteTime, owner)
	}
}

// seen is a message as one user sees it.
type seen struct {
	Mid                     int64
	Kind, Line, ContentType int32
	Target, From, Text      string
}

func (f fact) seenBy(user string) (seen, bool) {
	deleted, holds := f.holders[user]
	if f.super {
		since, member := joined[f.to][user]
		deleted = f.holders[""]
		holds = member && f.mid>>21 >= hourly(since)>>21 && (!f.directed || user == f.from || user == f.recipient)
	}
	s := seen{f.mid, f.kind, f.line, f.contentType, f.to, f.from, f.text}
	if f.kind == wildfire.Private && user != f.from {
		s.Target = f.from
	}
	if f.recalled {
		s.ContentType, s.Text = 80, ""
	}
	return s, holds && !deleted && !f.bodyLate && !f.bodyGone && (f.recalled || !f.recallRow && f.expire != 60)
}

// question is a request, and the same request as a predicate.
type question struct {
	user, path string
	request    object
	wants      func(fact, seen) bool
}

func (m *model) question() question {
	q := question{user: pick(m, "ann", "ann", pick(m, people...)), path: fetch, request: object{"limit": pick(m, 1, 7, 20, 20, 100), "before": !m.oneIn(4)}}
	var tests []func(fact, seen) bool
	where := func(name string, value any, test func(fact, seen) bool) {
		q.request[name], tests = value, append(tests, test)
	}
	example := pick(m, m.facts...)
	shown, _ := example.seenBy(q.user)
	if !m.oneIn(6) {
		where("convType", shown.Kind, func(_ fact, s seen) bool { return s.Kind == shown.Kind })
	}
	if !m.oneIn(6) {
		where("convTarget", shown.Target, func(_ fact, s seen) bool { return s.Target == shown.Target })
	}
	if q.request["convLine"] = nil; !m.oneIn(6) {
		where("convLine", shown.Line, func(_ fact, s seen) bool { return s.Line == shown.Line })
	}
	if m.oneIn(10) {
		contentType := pick[int32](m, 1, 3, 80)
		where("contentType", contentType, func(_ fact, s seen) bool { return s.ContentType == contentType })
	}
	if m.oneIn(10) {
		where("senderId", example.from, func(_ fact, s seen) bool { return s.From == example.from })
	}
	if at := m.IntN(m.clock); m.oneIn(8) {
		where("startTime", schema.MidTime(hourly(at)), func(_ fact, s seen) bool { return s.Mid>>21 >= hourly(at)>>21 })
	}
	if at := m.IntN(m.clock); m.oneIn(8) {
		where("endTime", schema.MidTime(hourly(at)).UnixMilli(), func(_ fact, s seen) bool { return s.Mid>>21 < hourly(at)>>21 })
	}
	if cursor := example.mid + pick[int64](m, 0, 0, -1, 1); m.oneIn(2) {
		where("startMid", cursor, func(_ fact, s seen) bool { return s.Mid != cursor && s.Mid < cursor == q.request["before"] })
	}
	if word, keyword := m.write(1 + m.IntN(2)); m.oneIn(4) {
		q.path = search
		where("keyword", keyword, func(f fact, _ seen) bool { return !f.recalled && strings.Contains(spell(f.word), spell(word)) })
	}
	q.wants = func(f fact, s seen) bool {
		return !slices.ContainsFunc(tests, func(test func(fact, seen) bool) bool { return !test(f, s) })
	}
	return q
}

func spell(word []int) (text string) {
	for _, letter := range word {
		text += string(rune('a' + letter))
	}
	return text
}

// answer returns every message that the question asks for, in its order.
func (q question) answer(facts []fact) []seen {
	all := []seen{}
	for _, f := range facts {
		if s, visible := f.seenBy(q.user); visible && q.wants(f, s) {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b seen) int { return cmp.Compare(a.Mid, b.Mid) })
	if q.request["before"] == true {
		slices.Reverse(all)
	}
	return all
}
