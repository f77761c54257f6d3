package auditor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/auditlog"
	"wfarchive/internal/conversation"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/people"
	"wfarchive/query/auditor"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// office writes a story in which the nth second has the nth message.
type office struct {
	*testing.T
	*auditor.Reader
	batch schema.Batch
}

func second(n int) time.Time { return began.Add(time.Duration(n) * time.Second) }

func (o *office) record(n int, kind schema.Entry_Kind, id string, e *schema.Entry) {
	e.Kind, e.Id, e.Version, e.ChangedAt = kind, id, uint64(n+1), second(n).UnixMilli()
	o.batch.Entries = append(o.batch.Entries, e)
}

func (o *office) user(n int, id, name string) {
	o.record(n, schema.Entry_USER, id, &schema.Entry{Name: name, Login: "n-" + id})
}

func (o *office) member(n int, group, user string, joined int, e *schema.Entry) {
	e.Member, e.JoinedAt = user, second(joined).UnixMilli()
	o.record(n, schema.Entry_MEMBER, group, e)
}

// say gives each reader a row. The reader "" is a super group.
func (o *office) say(n int, from string, convType int32, to string, readers ...string) *schema.Body {
	b, home := body(n, "", fmt.Sprint(n)), schema.ConversationOf(from, convType, to, 0)
	b.Sender, b.ConvType, b.ConvTarget = from, home.Type, home.Target
	o.batch.Bodies = append(o.batch.Bodies, b)
	for _, user := range readers {
		row := &schema.Delivery{Mid: b.Mid, Version: 1, User: user, SuperGroup: user == "", ConvType: home.Type, ConvTarget: home.Target}
		row.Normalize()
		o.batch.Deliveries = append(o.batch.Deliveries, row)
	}
	return b
}

func (o *office) notify(n int, group string, contentType int32, data string) {
	b := o.say(n, "wei", wildfire.Group, group, "")
	b.ContentType, b.SearchableKey = contentType, ""
	b.Data, _ = (&wildfire.MessageContent{Type: contentType, Data: []byte(data)}).MarshalVT()
}

func (o *office) search(q auditor.Query) []*auditor.Message {
	o.Helper()
	page, err := o.Search(o.Context(), auditor.Search{Query: q, OldestFirst: true})
	require.NoError(o, err)
	return page.Messages
}

func secondOf(m *auditor.Message) int { return int(schema.MidTime(m.Mid).Sub(began).Seconds()) }

func (o *office) seconds(q auditor.Query) (all []int) {
	o.Helper()
	for _, m := range o.search(q) {
		all = append(all, secondOf(m))
	}
	return all
}

func (o *office) find(words string) []string {
	o.Helper()
	found, err := people.Find(o.Context(), o.Archive, people.Search{Words: words})
	require.NoError(o, err)
	return people.Labels(found.Candidates)
}

func (o *office) refused(err error, code string, candidates ...string) {
	o.Helper()
	var refusal *fault.Refusal
	require.ErrorAs(o, err, &refusal)
	require.Equal(o, code, refusal.Code)
	require.ElementsMatch(o, candidates, people.Labels(refusal.Data.(people.Doubt).Candidates))
	require.ErrorContains(o, err, strings.Join(candidates, ", "))
}

func (o *office) listed(page auditor.PersonPage, err error) (all []string) {
	o.Helper()
	require.NoError(o, err)
	for _, p := range page.People {
		all = append(all, strings.Join(strings.Fields(fmt.Sprint(p.Label(), " ", p.Basis, " ", p.Role, " ", p.Alias)), " "))
	}
	return all
}

func newOffice(t *testing.T) *office {
	o := &office{T: t, Reader: newReader(t)}
	o.user(0, "wei", "张伟")
	o.user(0, "wei2", "張偉")
	o.user(0, "na", "李娜")
	o.user(15, "na", "李娜娜")
	o.user(0, "mimic", "wei")
	o.record(0, schema.Entry_USER, "bot", &schema.Entry{Name: "小助手", Type: 1})
	o.user(0, "olga", "Olga")
	o.record(40, schema.Entry_USER, "olga", &schema.Entry{Login: "olga", Ended: true})
	o.record(42, schema.Entry_USER, "olga", &schema.Entry{Name: "Another Olga", JoinedAt: second(42).UnixMilli()})

	// The directory was first copied once Na had left and come back.
	o.notify(1, "all", 104, `{"o":"wei","n":"天枢"}`)
	o.notify(11, "all", 107, `{"o":"na"}`)
	o.notify(13, "all", 110, `{"o":"wei","n":"全员"}`)
	o.record(13, schema.Entry_GROUP, "all", &schema.Entry{Name: "全员", SuperGroup: true})
	o.member(1, "all", "wei", 1, &schema.Entry{Type: 2, Name: "老张"})
	o.member(14, "all", "na", 14, &schema.Entry{})
	o.member(17, "all", "na", 14, &schema.Entry{Type: 4, Ended: true})
	for _, n := range []int{10, 12, 16, 18} {
		o.say(n, "wei", wildfire.Group, "all", "")
	}
	// This one was dismissed before that.
	o.notify(20, "gone", 104, `{"o":"wei","n":"临时"}`)
	o.notify(22, "gone", 105, `{"o":"wei","ms":["na"]}`)
	o.notify(24, "gone", 108, `{"o":"wei"}`)

	o.member(31, "team", "bot", 31, &schema.Entry{})
	o.say(30, "wei", wildfire.Group, "team", "wei", "wei2")
	o.say(32, "wei", wildfire.Group, "team", "wei", "wei2")
	o.say(33, "wei", wildfire.Group, "team", "wei", "wei2").Recipient = "wei2"
	o.say(34, "wei", wildfire.Private, "bot", "wei")
	o.say(35, "bot", wildfire.Private, "wei", "wei")
	o.say(29, "wei", wildfire.Private, "bot").MarkFiltered()
	o.say(36, "wei", wildfire.Chatroom, "lobby")

	o.say(39, "olga", wildfire.Private, "na", "olga", "na")
	o.say(43, "olga", wildfire.Private, "na", "olga", "na")
	o.say(44, "stranger", wildfire.Chatroom, "lobby")
	o.say(45, "late", wildfire.Chatroom, "lobby")
	o.user(50, "late", "王芳")
	require.NoError(t, o.Archive.Write(t.Context(), &o.batch))
	return o
}

func TestPeople(t *testing.T) {
	t.Parallel()
	shared := newOffice(t)
	service := ledger.Service{Archive: shared.Archive}
	step := func(name string, test func(o *office)) {
		t.Run(name, func(t *testing.T) { test(&office{T: t, Reader: shared.Reader}) })
	}
	step("are found by any name", func(o *office) {
		require.Equal(o, []string{"张伟 (wei)", "張偉 (wei2)"}, o.find("zhangwei"))
		require.Equal(o, []string{"张伟 (wei)"}, o.find("老张"))
		require.Equal(o, []string{"全员 (all)"}, o.find("tianshu"))
		require.Equal(o, []string{"临时 (gone)"}, o.find("临时"))
		require.Equal(o, []string{"Olga (olga#1)", "Another Olga (olga#2)"}, o.find("olga"))
	})
	step("are named by an id or a name that is not shared", func(o *office) {
		for text, want := range map[string]string{"李娜": "na", " 李娜娜 ": "na", "N-WEI2": "wei2", "wei": "wei", "stranger": "stranger", "id:newcomer": "newcomer", "Another Olga": "olga#2"} {
			party, err := people.Resolve(o.Context(), o.Archive, people.User, text)
			require.NoError(o, err, text)
			require.Equal(o, want, party.Ref, text)
		}
		_, err := service.AddHold(o.Context(), ledger.Request{User: "张伟"})
		o.refused(err, people.SharedName, "张伟 (wei)", "張偉 (wei2)")
		_, err = o.Select(o.Context(), auditor.Query{User: "lina"})
		o.refused(err, people.UnknownName, "李娜娜 (na)")
		_, err = service.SetRetention(o.Context(), ledger.Request{Name: conversation.Name{Group: "李娜"}, Period: "1d", Yes: true})
		o.refused(err, people.UnknownName)
		require.Equal(o, []int{29, 34, 35}, o.seconds(auditor.Query{Name: conversation.Name{Chat: "小助手，wei"}}))
	})
	step("have the names of their time", func(o *office) {
		var shown []string
		for _, m := range o.search(auditor.Query{Name: conversation.Name{Group: "天枢"}, From: second(11), To: second(17)}) {
			shown = append(shown, fmt.Sprint(m.Where, " ", m.From, " ", m.SenderAlias, " ", m.Text))
		}
		require.Equal(o, "group 天枢 (all) 张伟 (wei) 老张 [李娜 (na) left the group]", shown[0])
		require.Equal(o, "group 全员 (all) 张伟 (wei) 老张 16", shown[3])
		page, err := o.Search(o.Context(), auditor.Search{Query: auditor.Query{Sender: "王芳"}})
		require.NoError(o, err)
		require.Equal(o, second(50), page.Messages[0].People[0].KnownSince)
		require.Contains(o, page.Notes[0], "older than the first name")
	})
	step("received what was sent during their stays", func(o *office) {
		require.Equal(o, []int{1, 10, 11, 16, 22, 24, 39, 43}, o.seconds(auditor.Query{User: "李娜", Direction: auditor.Received}))
		require.Equal(o, []int{32, 34}, o.seconds(auditor.Query{User: "小助手", Direction: auditor.Received}))
	})
	step("are told apart under one id", func(o *office) {
		require.Equal(o, []int{39}, o.seconds(auditor.Query{User: "olga#1"}))
		require.Equal(o, []int{43}, o.seconds(auditor.Query{Name: conversation.Name{Chat: "na,Another Olga"}}))
		page, err := o.Search(o.Context(), auditor.Search{Query: auditor.Query{User: "olga", Direction: auditor.Sent}})
		require.NoError(o, err)
		require.Equal(o, []string{"Another Olga (olga#2)", "Olga (olga#1)"}, []string{page.Messages[0].From, page.Messages[1].From})
		require.Contains(o, page.Notes[0], "several people")
	})
	step("are listed as members and recipients", func(o *office) {
		const owner = "张伟 (wei) member owner 老张"
		for n, want := range map[int][]string{10: {"李娜 (na) inferred", owner}, 12: {owner}, 16: {"李娜娜 (na) member member", owner}, 18: {owner}} {
			require.Equal(o, want, o.listed(o.Members(o.Context(), auditor.MembersOf{Group: "全员", At: second(n)})), n)
		}
		first, err := o.Members(o.Context(), auditor.MembersOf{Group: "all", At: second(16), Limit: 1})
		require.NoError(o, err)
		require.Equal(o, second(17), first.People[0].Left)
		require.Equal(o, []string{owner}, o.listed(o.Members(o.Context(), auditor.MembersOf{Group: "all", At: second(16), Cursor: first.Next})))
		for n, want := range map[int][]string{
			12: nil, 29: nil, 16: {"李娜娜 (na) member member"}, 32: {"小助手 (bot) member member", "張偉 (wei2) delivered"}, 33: {"張偉 (wei2) delivered"}, 34: {"小助手 (bot) addressed"},
		} {
			require.Equal(o, want, o.listed(o.Recipients(o.Context(), auditor.RecipientsOf{Mid: auditor.Mid(body(n, "", "").Mid)})), n)
		}
	})
	conversations := func(o *office, user string) (all []string) {
		for of := (auditor.ConversationsOf{User: user, Limit: 2}); ; {
			page, err := o.Conversations(o.Context(), of)
			require.NoError(o, err)
			for _, c := range page.Conversations {
				all = append(all, fmt.Sprint(c.With.Label(), " ", secondOf(c.Last)))
			}
			if of.Cursor = page.Next; page.Next == 0 {
				return all
			}
		}
	}
	step("have conversations", func(o *office) {
		require.Equal(o, []string{"lobby 36", "小助手 (bot) 35", "team 33", "临时 (gone) 24", "全员 (all) 18"}, conversations(o, "wei"))
		require.Equal(o, []string{"张伟 (wei) 35", "team 32"}, conversations(o, "bot"))
	})
	step("leave no name in the audit log", func(o *office) {
		asked := map[string]string{"user": "李娜", "chat": "张伟,na", "sender": "nobody"}
		require.NoError(o, auditlog.Record(o.Context(), o.Archive, auditlog.Entry{Detail: asked}))
		page, err := auditlog.Read(o.Context(), o.Archive, auditlog.Filter{})
		require.NoError(o, err)
		require.Regexp(o, `^\{"chat":"sha256:\w+,na","sender":"nobody","user":"na"\}$`, fmt.Sprintf("%s", page.Entries[0].Detail))
	})
	step("are held and erased by name", func(o *office) {
		decide := func(act ledger.Action, user string) *ledger.Outcome {
			outcome, err := act(service, o.Context(), ledger.Request{User: user, Yes: true})
			require.NoError(o, err)
			return outcome
		}
		_, err := service.Erase(o.Context(), ledger.Request{User: "Another Olga", Yes: true})
		require.ErrorContains(o, err, "whoever had the id before")
		decide(ledger.Service.Erase, "olga#1")
		require.Equal(o, []int{43}, o.seconds(auditor.Query{User: "olga"}))
		require.Equal(o, []string{"olga#1", "Another Olga (olga#2)"}, o.find("olga"))

		require.Equal(o, "na", decide(ledger.Service.AddHold, "李娜").Decision.User)
		holds, err := service.Holds(o.Context())
		require.NoError(o, err)
		require.Equal(o, "李娜娜", holds[0].Names[0].Name)
		require.EqualValues(o, 6, decide(ledger.Service.Erase, "wei").Held.Messages)
		kept := o.search(auditor.Query{User: "wei", Direction: auditor.Sent})
		require.Equal(o, []int{1, 10, 11, 16, 22, 24}, o.seconds(auditor.Query{User: "wei", Direction: auditor.Sent}))
		require.Equal(o, "张伟", kept[0].SenderName, "the hold keeps who wrote them")
		require.Empty(o, conversations(o, "wei2"))
		decide(ledger.Service.LiftHold, "李娜")
		require.Equal(o, []string{"張偉 (wei2)"}, o.find("zhangwei"))
		require.Empty(o, o.find("老张"))
		require.Empty(o, o.find("tianshu"))
	})
}
