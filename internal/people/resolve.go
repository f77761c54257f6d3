package people

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// The codes of the refusals. Their data is a Doubt.
const (
	UnknownName = "unknown_name"
	SharedName  = "shared_name"
)

const (
	// IDMark goes before an id that is to be taken on trust, as one must be of which nothing is archived yet.
	IDMark = "id:"
	// maxOffered are the candidates of a refusal.
	maxOffered = 10
)

// Doubt is a name that stands for nobody, or for several.
type Doubt struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	Found
}

// Resolve returns the one party that a text stands for, or a *fault.Refusal with the candidates. The text is an
// id, a Ref, or a name or login that only one has ever had. Ids come first, so no name can take an id's place.
func Resolve(ctx context.Context, a *archive.Archive, kind Kind, text string) (Party, error) {
	text = strings.TrimSpace(text)
	party, candidates, err := lookUp(ctx, a, kind, text)
	if err != nil || party.ID != "" {
		return party, err
	}
	if named := onlyNamed(candidates); len(named) > 1 {
		return Party{}, refuse(SharedName, kind, text, named)
	}
	if known, err := mentioned(ctx, a, kind, text); err != nil || known {
		return Party{Kind: kind, ID: text, Ref: text}, err
	}
	return Party{}, refuse(UnknownName, kind, text, candidates)
}

// ResolveLoosely is Resolve for a search, which harms nothing: a text that is like nobody's name passes as an id.
func ResolveLoosely(ctx context.Context, a *archive.Archive, kind Kind, text string) (Party, error) {
	party, err := Resolve(ctx, a, kind, text)
	if refusal, refused := errors.AsType[*fault.Refusal](err); refused && len(refusal.Data.(Doubt).Candidates) == 0 {
		text = strings.TrimSpace(text)
		return Party{Kind: kind, ID: text, Ref: text, Unknown: true}, nil
	}
	return party, err
}

// lookUp is all of Resolve that takes no pass over messages. The party has no id if none was found.
func lookUp(ctx context.Context, a *archive.Archive, kind Kind, text string) (Party, []candidate, error) {
	trusted, marked := strings.CutPrefix(text, IDMark)
	trusted, held := strings.TrimSpace(trusted), text[:max(strings.LastIndex(text, holderMark), 0)]
	names := NewNames()
	for _, id := range []string{text, trusted, held} {
		names.want(keyOf(kind, id), math.MaxInt64)
	}
	if err := names.LoadNow(ctx, a); err != nil {
		return Party{}, nil, err
	}
	if len(names.histories[keyOf(kind, text)]) > 0 {
		return together(names.holders(kind, text)), nil, nil
	}
	known, err := hasMessages(ctx, a, kind, text)
	holders := names.holders(kind, held)
	switch numbered := slices.IndexFunc(holders, func(p Party) bool { return p.Ref == text }); {
	case known || err != nil:
		return Party{Kind: kind, ID: text, Ref: text}, nil, err
	case numbered >= 0:
		return holders[numbered], nil, nil
	case marked && trusted != "":
		return together(names.holders(kind, trusted)), nil, nil
	}
	s := newSought(text)
	s.exact = true
	candidates, err := rank(ctx, a, kind, s, maxOffered)
	switch named := onlyNamed(candidates); {
	case len(named) == 1:
		return named[0].Party, nil, err
	case len(named) == 0 && err == nil:
		s.exact = false
		candidates, err = rank(ctx, a, kind, s, maxOffered)
	}
	return Party{}, candidates, err
}

func onlyNamed(candidates []candidate) []candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !c.named })
}

func conversationOf(kind Kind, id string) schema.Conversation {
	for convType, of := range convKinds {
		if of == kind {
			return schema.Conversation{Type: convType, Target: id}
		}
	}
	return schema.Conversation{}
}

// hasMessages asks only what a key can answer.
func hasMessages(ctx context.Context, a *archive.Archive, kind Kind, id string) (bool, error) {
	if kind == User {
		return anyRow(ctx, a, "timelines WHERE user_id != '' AND user_id = "+clickhouse.Text(id))
	}
	return anyRow(ctx, a, "bodies WHERE conv != 0 AND conv = "+clickhouse.Number(conversationOf(kind, id).Hash()))
}

// mentioned looks everywhere else for an id that the directory lacks.
func mentioned(ctx context.Context, a *archive.Archive, kind Kind, id string) (bool, error) {
	// Its messages may all have gone by a decision, which must stay open to change.
	decisions, err := a.Decisions(ctx)
	if err != nil || slices.ContainsFunc(decisions, func(d *schema.Decision) bool { return decidesOn(d, kind, id) }) {
		return true, err
	}
	if kind != User {
		return anyRow(ctx, a, "bodies WHERE "+archive.BodyConvName+" = "+clickhouse.Text(conversationOf(kind, id).Name()))
	}
	user := clickhouse.Text(id)
	return anyRow(ctx, a, fmt.Sprintf("(SELECT mid FROM unplaced WHERE user_id = %s UNION ALL SELECT mid FROM bodies WHERE sender = %[1]s OR recipient = %[1]s OR %s)",
		user, AddressedTo(id)))
}

func decidesOn(d *schema.Decision, kind Kind, id string) bool {
	if kind != User {
		return d.Conversation == conversationOf(kind, id).Name()
	}
	first, second, isChat := schema.ChatUsers(d.Conversation)
	return id != "" && (d.User == id || isChat && (first == id || second == id))
}

// AddressedTo is the condition on bodies that a private message was sent to a user.
func AddressedTo(user string) string {
	return fmt.Sprintf("conv_type = %d AND (conv_target = concat(sender, %s) OR conv_target = concat(%s, sender))",
		wildfire.Private, clickhouse.Text(wildfire.PairSeparator+user), clickhouse.Text(user+wildfire.PairSeparator))
}

// anyRow keeps its query out of ClickHouse's log, where a name would outlive its erasure.
func anyRow(ctx context.Context, a *archive.Archive, from string) (found bool, err error) {
	err = a.EachUnlogged(ctx, nil, func(clickhouse.Rows) error {
		found = true
		return nil
	}, "SELECT 1 FROM "+from+" LIMIT 1")
	return found, err
}

func refuse(code string, kind Kind, text string, candidates []candidate) error {
	doubt := Doubt{kind, text, Found{parties(candidates[:min(maxOffered, len(candidates))]), len(candidates) > maxOffered}}
	offered := strings.Join(Labels(doubt.Candidates), ", ")
	if doubt.More {
		offered += " and more, which `wfarchive people` lists"
	}
	reason := fmt.Sprintf("no %s has the id or the name %.80q: ", kind, text)
	switch {
	case code == SharedName:
		reason = fmt.Sprintf("the name %.80q is shared by %s: give the id in brackets", text, offered)
	case offered != "":
		reason += "did you mean " + offered + "? Give the id in brackets"
	default:
		reason += "check the spelling with `wfarchive people`. For an id of which nothing is archived yet, write " + IDMark + " before it"
	}
	return &fault.Refusal{Reason: reason, Code: code, Data: doubt}
}

// ResolveConversation resolves the target of a conversation, or both users of a chat. One with no target stays as it is.
func ResolveConversation(ctx context.Context, a *archive.Archive, c schema.Conversation) (schema.Conversation, []Party, error) {
	return resolveConversation(ctx, a, c, Resolve)
}

// ResolveConversationLoosely is ResolveConversation by ResolveLoosely.
func ResolveConversationLoosely(ctx context.Context, a *archive.Archive, c schema.Conversation) (schema.Conversation, []Party, error) {
	return resolveConversation(ctx, a, c, ResolveLoosely)
}

func resolveConversation(ctx context.Context, a *archive.Archive, c schema.Conversation,
	resolve func(context.Context, *archive.Archive, Kind, string) (Party, error),
) (schema.Conversation, []Party, error) {
	if c.Target == "" {
		return c, nil, nil
	}
	first, second, isChat := schema.ChatUsers(c.Name())
	if !isChat {
		party, err := resolve(ctx, a, convKinds[c.Type], c.Target)
		c.Target = party.ID
		return c, []Party{party}, err
	}
	var users []Party
	for _, text := range []string{first, second} {
		user, err := resolve(ctx, a, User, text)
		if err != nil {
			return c, nil, err
		}
		users = append(users, user)
	}
	c.Target = wildfire.PairTarget(users[0].ID, users[1].ID)
	return c, users, nil
}

// Nameless returns what a log may keep of a text that was given for a user: the Ref if it stands for
// one, and the text itself if it is like nobody's name. Otherwise there is nothing, and ok is false.
func Nameless(ctx context.Context, a *archive.Archive, text string) (kept string, ok bool, err error) {
	party, candidates, err := lookUp(ctx, a, User, strings.TrimSpace(text))
	if party.ID != "" {
		return party.Ref, err == nil, err
	}
	return text, err == nil && len(candidates) == 0, err
}
