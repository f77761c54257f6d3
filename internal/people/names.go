package people

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/rules"
)

// Names says what some parties were called at any time. Say which are wanted, then Load, then ask.
type Names struct {
	// wanted holds the oldest mid that will be asked about.
	wanted    map[schema.EntryKey]int64
	senders   map[string]bool
	histories map[schema.EntryKey]archive.History
	parties   map[schema.EntryKey][]Party
}

// NewNames returns Names of which none is wanted yet.
func NewNames() *Names {
	return &Names{wanted: map[schema.EntryKey]int64{}, senders: map[string]bool{}, parties: map[schema.EntryKey][]Party{}}
}

func (n *Names) want(key schema.EntryKey, mid int64) {
	if oldest, wanted := n.wanted[key]; key.ID != "" && (!wanted || mid < oldest) {
		n.wanted[key] = mid
	}
}

// WantUsers asks for the names of users.
func (n *Names) WantUsers(ids ...string) {
	for _, id := range ids {
		n.want(keyOf(User, id), 0)
	}
}

// WantSender asks for the name of someone whose message is shown. A hold that keeps an erased user's message keeps their name.
func (n *Names) WantSender(id string) {
	n.WantUsers(id)
	n.senders[id] = true
}

// WantMember asks for a user's alias and role in a group.
func (n *Names) WantMember(group, user string) { n.want(memberKey(group, user), 0) }

func memberKey(group, user string) schema.EntryKey {
	return schema.EntryKey{Kind: schema.Entry_MEMBER, ID: group, Member: user}
}

// WantConversation asks for the name of a group, a channel or a chatroom, from a mid on.
func (n *Names) WantConversation(c schema.Conversation, mid int64) {
	if kind, named := convKinds[c.Type]; named {
		n.want(keyOf(kind, c.Target), mid)
	}
}

// Load reads what is wanted, in one query, or two where groups are older than the directory.
func (n *Names) Load(ctx context.Context, a *archive.Archive, inForce *rules.Rules) (err error) {
	if len(n.wanted) == 0 {
		return nil
	}
	var ids, members []string
	kinds := map[string]bool{}
	for key := range n.wanted {
		ids, members, kinds[key.Kind.Word()] = append(ids, key.ID), append(members, key.Member), true
	}
	condition := "kind IN " + clickhouse.List(slices.Collect(maps.Keys(kinds)), clickhouse.Text) + " AND (id, member) IN keys"
	if n.histories, err = a.Histories(ctx, condition, clickhouse.Pairs("keys", ids, members)); err != nil {
		return err
	}
	if err := n.dropErased(ctx, a, inForce.Removals(time.Now()).Policy); err != nil {
		return err
	}
	return n.addNamings(ctx, a, inForce)
}

// LoadNow is Load under the rules as they are now.
func (n *Names) LoadNow(ctx context.Context, a *archive.Archive) error {
	inForce, err := a.Rules(ctx)
	if err != nil {
		return err
	}
	return n.Load(ctx, a, inForce)
}

// dropErased takes out the names that only wait to leave the files.
func (n *Names) dropErased(ctx context.Context, a *archive.Archive, policy *rules.Policy) error {
	if len(policy.Erasures) == 0 {
		return nil
	}
	erased, err := a.ErasedNames(ctx, policy, slices.Concat(slices.Collect(maps.Values(n.histories))...))
	for key, history := range n.histories {
		if user := cmp.Or(key.Member, key.ID); !n.senders[user] || len(policy.Holds) == 0 {
			n.histories[key] = erased.Without(history)
		}
	}
	return err
}

// addNamings gives groups the names that they had before their first entry.
func (n *Names) addNamings(ctx context.Context, a *archive.Archive, inForce *rules.Rules) error {
	unrecorded := func(group string, mid int64) bool {
		history := n.histories[keyOf(Group, group)]
		return len(history) == 0 || mid < archive.MidAt(history[0].ChangedAt)
	}
	var groups []string
	for key, oldest := range n.wanted {
		if key.Kind == schema.Entry_GROUP && unrecorded(key.ID, oldest) {
			groups = append(groups, key.ID)
		}
	}
	if groups == nil {
		return nil
	}
	namings, err := a.Namings(ctx, groups)
	if err != nil {
		return err
	}
	var notices []*schema.Body
	given := map[*schema.Body]string{}
	for _, naming := range namings {
		if unrecorded(naming.Head.ConvTarget, naming.Head.Mid) {
			notices, given[naming.Head] = append(notices, naming.Head), naming.Name
		}
	}
	if notices, err = a.WithoutRemoved(ctx, inForce, notices); err != nil {
		return err
	}
	slices.SortFunc(notices, func(a, b *schema.Body) int { return cmp.Compare(a.Mid, b.Mid) })
	earlier := map[schema.EntryKey]archive.History{}
	for _, notice := range notices {
		e := &schema.Entry{Kind: schema.Entry_GROUP, Id: notice.ConvTarget, Name: given[notice], ChangedAt: schema.MidTime(notice.Mid).UnixMilli()}
		earlier[e.Key()] = append(earlier[e.Key()], e)
	}
	for key, history := range earlier {
		n.histories[key] = append(history, n.histories[key]...)
	}
	return nil
}

func (n *Names) holders(kind Kind, id string) []Party {
	key := keyOf(kind, id)
	if n.parties[key] == nil {
		n.parties[key] = partiesOf(kind, id, n.histories[key])
	}
	return n.parties[key]
}

// Called is who had an id at some time, and their name then.
type Called struct {
	ID string `json:"id"`
	// Ref is that of the Party.
	Ref  string `json:"ref"`
	Name string `json:"name"`
	// KnownSince is set if the archive knows no name of that time, and gives the first that it saw.
	KnownSince time.Time `json:"knownSince,omitzero"`
	Robot      bool      `json:"robot,omitempty"`
}

// Label is the name with the Ref.
func (c Called) Label() string { return Label(c.Name, c.Ref) }

func (n *Names) called(kind Kind, id string, mid int64) Called {
	holders := n.holders(kind, id)
	holder := holders[holderAt(holders, mid)]
	named := holder.nameAt(mid)
	called := Called{ID: id, Ref: holder.Ref, Name: named.Name, Robot: holder.Robot}
	if named.Name != "" && schema.FirstMid(named.Since) > mid {
		called.KnownSince = named.Since
	}
	return called
}

// User says who had an id when a mid was sent.
func (n *Names) User(id string, mid int64) Called { return n.called(User, id, mid) }

// Conversation says what a group, a channel or a chatroom was called when a mid was sent.
func (n *Names) Conversation(c schema.Conversation, mid int64) Called {
	return n.called(convKinds[c.Type], c.Target, mid)
}

// Member returns a user's entry in a group when a mid was sent. It is nil if the directory has none of that stay.
func (n *Names) Member(group, user string, mid int64) *schema.Entry {
	e := n.histories[memberKey(group, user)].At(mid)
	if e == nil || archive.MidAt(e.JoinedAt) > mid {
		return nil
	}
	return e
}
