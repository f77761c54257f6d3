package people

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"wfarchive/internal/archive"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const (
	// DefaultLimit is how many are found, and MaxLimit the most that may be asked for.
	DefaultLimit = 20
	MaxLimit     = 500
	// maxTyped is the longest name, in characters.
	maxTyped = 256
)

// Search asks who is called something.
type Search struct {
	// Words are a name, a former name, an alias, a login or an id, or a part of one, or its pinyin or initials.
	Words string `json:"words"`
	// Kind is empty for all.
	Kind  Kind `json:"kind,omitempty"`
	Limit int  `json:"limit,omitempty"`
}

// Found holds the best candidates first.
type Found struct {
	Candidates []Party `json:"candidates"`
	More       bool    `json:"more"`
}

// Find looks through every name that the archive knows.
func Find(ctx context.Context, a *archive.Archive, search Search) (Found, error) {
	limit, kind := cmp.Or(search.Limit, DefaultLimit), Kind(strings.ToLower(string(search.Kind)))
	switch _, known := entryKinds[kind]; {
	case strings.TrimSpace(search.Words) == "" || !utf8.ValidString(search.Words) || utf8.RuneCountInString(search.Words) > maxTyped:
		return Found{}, fault.Refusef("give a name to look for, in UTF-8 and of at most %d characters", maxTyped)
	case kind != "" && !known:
		return Found{}, fault.Refusef("kind must be user, group, channel or chatroom; leave it out for all")
	case limit < 1 || limit > MaxLimit:
		return Found{}, fault.Refusef("limit must be from 1 to %d", MaxLimit)
	}
	candidates, err := rank(ctx, a, kind, newSought(search.Words), limit)
	return Found{Candidates: parties(candidates[:min(limit, len(candidates))]), More: len(candidates) > limit}, err
}

// candidate is a party with the likeness of its best name.
type candidate struct {
	Party
	likeness likeness
	// named means that a name or a login of its own is the same as what was typed.
	named bool
}

func parties(candidates []candidate) []Party {
	all := make([]Party, len(candidates))
	for i, c := range candidates {
		all[i] = c.Party
	}
	return all
}

// slack is how many more rows are judged than are asked for, since some may have lost their names to an erasure.
const slack = 200

// rank returns the candidates, best first: more than limit, if there are that many.
func rank(ctx context.Context, a *archive.Archive, kind Kind, s *sought, limit int) ([]candidate, error) {
	keys, err := likely(ctx, a, kind, s)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	names, aliases := NewNames(), map[schema.EntryKey][]schema.EntryKey{}
	for _, key := range keys {
		owner := key
		if key.Kind == schema.Entry_MEMBER {
			owner = keyOf(User, key.Member)
		}
		if _, taken := aliases[owner]; taken || len(aliases) < limit+slack {
			names.want(key, 0)
			names.want(owner, 0)
			aliases[owner] = append(aliases[owner], key)
		}
	}
	if err := names.LoadNow(ctx, a); err != nil {
		return nil, err
	}
	var found []candidate
	for owner, keys := range aliases {
		found = append(found, names.judge(s, owner, keys)...)
	}
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.likeness, a.likeness), cmp.Compare(entryKinds[a.Kind], entryKinds[b.Kind]), cmp.Compare(a.Ref, b.Ref))
	})
	return found, nil
}

// likely lists the rows of the directory that ever had a name like the one sought, best first.
// What was typed never reaches ClickHouse, which knows neither our folding nor pinyin.
func likely(ctx context.Context, a *archive.Archive, kind Kind, s *sought) ([]schema.EntryKey, error) {
	condition := "kind IN ('user', 'group', 'channel', 'chatroom')"
	if kind != "" {
		condition = "kind = " + clickhouse.Text(string(kind))
	}
	if kind == "" || kind == User {
		condition += " OR kind = 'member' AND name != ''"
	}
	best := map[schema.EntryKey]likeness{}
	consider := func(key schema.EntryKey, like likeness) {
		if like > unlike {
			best[key] = max(best[key], like)
		}
	}
	var key schema.EntryKey
	var name, login string
	columns := []any{(*int32)(&key.Kind), &key.ID, &key.Member, &name, &login}
	err := a.EachUnlogged(ctx, nil, func(row clickhouse.Rows) error {
		err := row.Scan(columns...)
		consider(key, s.likeness(name))
		if key.Kind != schema.Entry_MEMBER {
			consider(key, max(s.likeness(login), s.idLikeness(key.ID)))
		}
		return err
	}, "SELECT toInt32(kind), id, member, name, login FROM directory WHERE "+condition)
	if err != nil {
		return nil, fmt.Errorf("read the directory: %w", err)
	}
	if kind == "" || kind == Group {
		namings, err := a.Namings(ctx, nil)
		if err != nil {
			return nil, err
		}
		for _, naming := range namings {
			consider(keyOf(Group, naming.Head.ConvTarget), max(s.likeness(naming.Name), s.idLikeness(naming.Head.ConvTarget)))
		}
	}
	return slices.SortedFunc(maps.Keys(best), func(a, b schema.EntryKey) int {
		return cmp.Or(cmp.Compare(best[b], best[a]), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Member, b.Member))
	}), nil
}

// judge ranks each holder of an id, by its own names and by the aliases under some keys.
func (n *Names) judge(s *sought, owner schema.EntryKey, keys []schema.EntryKey) []candidate {
	holders := n.holders(Kind(owner.Kind.Word()), owner.ID)
	found := make([]candidate, len(holders))
	for i, holder := range holders {
		found[i] = candidate{Party: holder, likeness: s.idLikeness(holder.ID)}
	}
	for _, e := range n.histories[owner] {
		c, like := &found[holderAt(holders, archive.MidAt(e.ChangedAt))], s.likeness(e.Name)
		if !e.Ended {
			like = max(like, s.likeness(e.Login))
		}
		c.likeness, c.named = max(c.likeness, like), c.named || like == same
	}
	for _, key := range keys {
		for _, e := range n.histories[key] {
			if c, like := &found[holderAt(holders, archive.MidAt(e.JoinedAt))], s.likeness(e.Name); key != owner && like > c.likeness {
				c.likeness, c.Alias = like, e.Name
			}
		}
	}
	return slices.DeleteFunc(found, func(c candidate) bool { return c.likeness == unlike })
}
