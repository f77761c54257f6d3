package ledger_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/wildfiretest"
	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

const day = 24 * time.Hour

// message is one message, and the users who were given it. "" is a super group.
type message struct {
	mid     int64
	sender  string
	home    schema.Conversation
	readers []string
	// stays are all those in its super group.
	stays []rules.Stay
}

// members lists those for whom a reader's row stands.
func (m message) members(reader string) (users []string) {
	if reader != "" {
		return []string{reader}
	}
	for _, stay := range m.stays {
		if stay.Mids.Contains(m.mid) {
			users = append(users, stay.User)
		}
	}
	return users
}

func (m message) row(user string) *schema.Delivery {
	row := &schema.Delivery{
		Mid: m.mid, Version: 5, User: user, SuperGroup: user == "", ConvType: m.home.Type, ConvLine: m.home.Line, ConvTarget: m.home.Target,
	}
	row.Normalize()
	return row
}

func (m message) body(version uint64, text string) *schema.Body {
	return &schema.Body{
		Mid: m.mid, Version: version, Sender: m.sender, ConvType: m.home.Type, ConvLine: m.home.Line, ConvTarget: m.home.Target,
		Data: []byte(text), SearchableKey: text,
	}
}

// story is some messages, and the decisions that were then made about them.
type story struct {
	messages  []message
	decisions []*schema.Decision
	entries   []*schema.Entry
}

// populate lets users join and leave a super group, up to twice each. Its founder never leaves.
func (s *story) populate(random *rand.Rand, now time.Time, group, founder string, users []string) (stays []rules.Stay) {
	for _, user := range append([]string{founder}, users...) {
		days := random.Perm(9)[:random.IntN(5)]
		if user == founder {
			days = []int{0}
		}
		slices.Sort(days)
		var joined time.Time
		for i, number := range days {
			at, leaves := now.Add(time.Duration(number-9)*day), i%2 == 1
			if leaves {
				stays[len(stays)-1].Mids.To = schema.FirstMid(at)
			} else {
				joined = at
				stays = append(stays, rules.Stay{Group: group, User: user, Mids: schema.MidRange{From: schema.FirstMid(at), To: schema.AllMids.To}})
			}
			s.entries = append(s.entries, &schema.Entry{
				Kind: schema.Entry_MEMBER, Id: group, Member: user, Version: uint64(i + 1), ChangedAt: at.UnixMilli(), JoinedAt: joined.UnixMilli(), Ended: leaves,
			})
		}
	}
	return stays
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// stage is where a story plays. Stories on stages with different numbers share
// no user, conversation, mid or moment, but they do share the general period.
type stage struct {
	number int
	now    time.Time
	// general allows decisions on the general period.
	general bool
}

// storyMoments is the most decisions of a story.
const storyMoments = 14

// newStory keeps ages half a day off every period, so that the time a test takes changes no verdict.
func newStory(random *rand.Rand, on stage, messages, decisions int) story {
	var s story
	now := on.now
	name := func(base string) string { return fmt.Sprint(base, on.number) }
	users := []string{name("ann"), name("bob"), name("cy'?$1-"), name("丁丁")}
	conversations := []string{"1:" + name("g1-"), "1:" + name("g2-"), "0:" + users[0] + "|" + users[1], "0:" + users[1] + "|" + users[3], "0:" + users[0] + "|" + users[0]}
	periodic := conversations
	if on.general {
		periodic = append([]string{"", "", ""}, conversations...)
	}
	age := func() time.Duration { return time.Duration(random.IntN(8))*day + day/2 }
	stays := s.populate(random, now, name("g2-"), name("eve"), users)
	for i := range messages {
		m := message{mid: wildfiretest.NewMid(now.Add(-age()-time.Duration(on.number)*time.Millisecond), 1, i), sender: pick(random, users)}
		switch peer, line := pick(random, users), random.Int32N(2); random.IntN(6) {
		case 0:
			m.home, m.readers = schema.Conversation{Type: wildfire.Group, Target: name("g2-")}, []string{""}
			m.stays = stays
			m.sender = pick(random, m.members(""))
		case 1, 2:
			m.home, m.readers = schema.Conversation{Type: wildfire.Group, Line: line, Target: name("g1-")}, []string{m.sender, peer, pick(random, users)}
		case 3:
			m.home, m.readers = schema.ConversationOf(m.sender, wildfire.Private, m.sender, line), []string{m.sender, peer, pick(random, users)}
		default:
			m.home, m.readers = schema.ConversationOf(m.sender, wildfire.Private, peer, line), []string{m.sender, peer}
		}
		slices.Sort(m.readers)
		m.readers = slices.Compact(m.readers)
		s.messages = append(s.messages, m)
	}
	var holds []string
	for i := range decisions {
		d := &schema.Decision{Id: fmt.Sprint(random.Uint64()), At: now.UnixMilli() - int64(storyMoments-i)*1000 + int64(on.number)}
		switch roll := random.IntN(12); {
		case roll < 2:
			d.Kind, d.User = schema.Decision_HOLD, pick(random, users)
		case roll < 4:
			d.Kind, d.Conversation = schema.Decision_HOLD, pick(random, conversations)
		case roll < 6 && len(holds) > 0:
			lifted := random.IntN(len(holds))
			d.Kind, d.Lifts = schema.Decision_LIFT, holds[lifted]
			holds = slices.Delete(holds, lifted, lifted+1)
		case roll < 8:
			d.Kind, d.User, d.Until = schema.Decision_ERASE, pick(random, users), now.Add(-age()/2-time.Hour).UnixMilli()
		case roll < 11:
			d.Kind, d.Period = schema.Decision_RETAIN, int64(random.IntN(9))*day.Milliseconds()
			d.Conversation = pick(random, periodic)
		default:
			d.Kind, d.Conversation = schema.Decision_CLEAR, pick(random, periodic)
		}
		if d.Kind == schema.Decision_HOLD {
			holds = append(holds, d.Id)
		}
		s.decisions = append(s.decisions, d)
	}
	return s
}

func bodyKey(mid int64) string             { return fmt.Sprintf("%d body", mid) }
func rowKey(mid int64, user string) string { return fmt.Sprintf("%d row of %q", mid, user) }

// survivors plays the story as the manual tells it, and marks after each decision what is due and not held.
// What was never marked is shown to users. What is not marked at the end is kept, if it is still there.
func (s story) survivors() (shown, kept []string) {
	periods, erased, holds := map[string]int64{}, map[string]int64{}, map[string]*schema.Decision{}
	held := func(user, conv string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(holds)), func(hold *schema.Decision) bool {
			return user != "" && hold.User == user || hold.Conversation == conv
		})
	}
	periodOf := func(conv string) int64 {
		if period, own := periods[conv]; own {
			return period
		}
		return periods[""]
	}
	// reached holds the messages that their sender's erasure ever reached, and ended what stays due by an earlier period.
	lapsed, reached, ended := map[string]bool{}, map[int64]bool{}, map[string]bool{}
	for _, d := range s.decisions {
		earlier := map[string]int64{}
		for _, m := range s.messages {
			earlier[m.home.Name()] = periodOf(m.home.Name())
			for _, user := range m.readers {
				earlier[m.row(user).Seen().Name()] = periodOf(m.row(user).Seen().Name())
			}
		}
		switch d.Kind {
		case schema.Decision_HOLD:
			holds[d.Id] = d
		case schema.Decision_LIFT:
			delete(holds, d.Lifts)
		case schema.Decision_ERASE:
			erased[d.User] = max(erased[d.User], d.Until)
		case schema.Decision_RETAIN:
			periods[d.Conversation] = d.Period
		default:
			delete(periods, d.Conversation)
		}
		shown, kept = nil, nil
		for _, m := range s.messages {
			sent, home := schema.MidTime(m.mid).UnixMilli(), m.home.Name()
			reaches := sent < erased[m.sender] && !held(m.sender, home)
			reached[m.mid] = reached[m.mid] || reaches
			judge := func(key, user, conv string, covered, coveredInTime bool) {
				was, period := earlier[conv], periodOf(conv)
				if was > 0 && (period == 0 || period > was) && sent < d.At-was {
					ended[key] = !covered
				}
				due := sent < erased[user] || period > 0 && sent < d.At-period
				lapsed[key] = lapsed[key] || (due || reached[m.mid]) && !coveredInTime
				if !lapsed[key] {
					shown = append(shown, key)
				}
				if covered || !due && !reaches && !ended[key] {
					kept = append(kept, key)
				}
			}
			covered := held(m.sender, home)
			coveredInTime := covered
			for _, user := range m.readers {
				key, seen := rowKey(m.mid, user), m.row(user).Seen().Name()
				rowHeld := slices.ContainsFunc(m.members(user), func(member string) bool { return held(member, seen) })
				judge(key, user, seen, rowHeld, rowHeld)
				covered, coveredInTime = covered || rowHeld, coveredInTime || rowHeld && !lapsed[key]
			}
			judge(bodyKey(m.mid), m.sender, home, covered, coveredInTime)
			if home == "0:"+m.sender+"|"+m.sender {
				shown, kept = m.withBodyOfAnyRow(shown), m.withBodyOfAnyRow(kept)
			}
		}
	}
	slices.Sort(shown)
	slices.Sort(kept)
	return shown, kept
}

// withBodyOfAnyRow lets a multicast stand for as long as any chat shows it.
func (m message) withBodyOfAnyRow(keys []string) []string {
	stands := func(user string) bool { return slices.Contains(keys, rowKey(m.mid, user)) }
	if slices.ContainsFunc(m.readers, stands) && !slices.Contains(keys, bodyKey(m.mid)) {
		return append(keys, bodyKey(m.mid))
	}
	return keys
}

// trace is all that there is to know of a message.
func (m message) trace() rules.MessageFacts {
	t := rules.MessageFacts{Mid: m.mid, Stays: m.stays}
	t.Learn(m.body(1, ""))
	for _, user := range m.readers {
		t.LearnRow(m.row(user))
	}
	return t
}

// passing lists the bodies and rows that two verdicts let stand.
func (s story) passing(message func(rules.MessageFacts) bool, row func(*schema.Delivery, rules.MessageFacts) bool) (keys []string) {
	for _, m := range s.messages {
		t := m.trace()
		if !message(t) {
			keys = append(keys, bodyKey(m.mid))
		}
		for _, r := range t.Rows {
			if !row(r, t) {
				keys = append(keys, rowKey(m.mid, r.User))
			}
		}
	}
	slices.Sort(keys)
	return keys
}

func shuffled[T any](random *rand.Rand, values []T) []T {
	values = slices.Clone(values)
	random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
	return values
}

func TestVerdictsFollowTheStoryHoweverDecisionsAreListed(t *testing.T) {
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStory(random, stage{now: time.Now(), general: true}, 20, 1+random.IntN(storyMoments))
		removals := rules.NewPolicy(shuffled(random, s.decisions)).At(time.Now())
		shown, kept := s.survivors()
		require.Equal(t, shown, s.passing(removals.MessageLapsed, removals.RowLapsed), "seed %d: %v", seed, s.decisions)
		require.Equal(t, kept, s.passing(removals.Message, removals.Row), "seed %d: %v", seed, s.decisions)
		require.Subset(t, kept, shown, "seed %d: something goes that a user may still see", seed)
		for _, m := range s.messages {
			early := rules.MessageFacts{Mid: m.mid, Sender: m.sender, Partial: true}
			if random.IntN(2) == 0 {
				early.Learn(m.body(1, ""))
			}
			if !removals.Message(m.trace()) {
				require.False(t, removals.Message(early), "seed %d: a body that came before its rows would be lost", seed)
			}
		}
	}
}
