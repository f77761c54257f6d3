package im

import (
	"context"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"time"

	"wfarchive/internal/localcache"
)

const (
	userPath      = "/admin/user/app_get_user_info"
	removedMember = 4
	maxAuthCode   = 1024
)

// User returns whose authCode this is, or "" if it is nobody's.
func (c *Client) User(ctx context.Context, authCode string) (string, error) {
	if len(authCode) > maxAuthCode {
		return "", nil
	}
	user, err := c.users.get(ctx, authCode)
	return user.value, err
}

type addressKey struct{}

// From marks the look-ups of users under ctx as made for a caller at an address.
func From(ctx context.Context, address netip.Addr) context.Context {
	return context.WithValue(ctx, addressKey{}, address)
}

func (c *Client) askUserAtGate(ctx context.Context, authCode string) (string, error) {
	address, _ := ctx.Value(addressKey{}).(netip.Addr)
	return c.gate.pass(ctx, address, func() (string, error) { return c.askUser(ctx, authCode) })
}

func (c *Client) askUser(ctx context.Context, authCode string) (string, error) {
	user, err := call[struct{ UserID string }](ctx, c, userPath, map[string]string{"authCode": authCode})
	// Wildfire answers 500 when it cannot decode the code.
	if failure, ok := errors.AsType[*Error](err); ok && failure.Status == http.StatusInternalServerError {
		if _, undecodable := base64.StdEncoding.DecodeString(authCode); undecodable != nil {
			return "", nil
		}
	}
	if user == nil {
		return "", err
	}
	return user.UserID, nil
}

// Check makes one harmless call, to prove the address and the secret.
func (c *Client) Check(ctx context.Context) error {
	_, err := c.askGroup(ctx, "wfarchive-doctor")
	return err
}

// Standing is a user's place in a group.
type Standing struct {
	Member bool
	// Since is where the history that a member may read begins.
	Since time.Time
	// Until is when the answer must be asked for again.
	Until time.Time
}

type membership struct{ group, user string }

type member struct {
	Type     int
	CreateDt int64
}

type group struct {
	SharesHistory int `json:"history_message"`
	Deleted       bool
}

// Standing returns a user's place in a group.
func (c *Client) Standing(ctx context.Context, groupID, user string) (Standing, error) {
	joined, err := c.members.get(ctx, membership{groupID, user})
	if err != nil || joined.value == nil || joined.value.Type == removedMember {
		return Standing{Until: joined.until}, err
	}
	settings, err := c.groups.get(ctx, groupID)
	if err != nil || settings.value == nil || settings.value.Deleted {
		return Standing{Until: settings.until}, err
	}
	standing := Standing{Member: true, Since: time.UnixMilli(joined.value.CreateDt), Until: joined.until}
	if settings.value.SharesHistory == 1 {
		standing.Since = time.UnixMilli(0)
	}
	if settings.until.Before(standing.Until) {
		standing.Until = settings.until
	}
	return standing, nil
}

func (c *Client) askMember(ctx context.Context, of membership) (*member, error) {
	return call[member](ctx, c, "/admin/group/member/get", map[string]string{"groupId": of.group, "memberId": of.user})
}

func (c *Client) askGroup(ctx context.Context, id string) (*group, error) {
	return call[group](ctx, c, "/admin/group/get_info", map[string]string{"groupId": id})
}

// Groups lists the groups that a user is in. The caller must not change the list.
func (c *Client) Groups(ctx context.Context, user string) ([]string, error) {
	groups, err := c.userGroups.get(ctx, user)
	return groups.value, err
}

func (c *Client) askUserGroups(ctx context.Context, user string) ([]string, error) {
	list, err := call[struct{ GroupIDs []string }](ctx, c, "/admin/group/of_user", map[string]string{"userId": user})
	if list == nil {
		return nil, err
	}
	return list.GroupIDs, nil
}

const (
	// An answer is used for this long, counted from before it was asked for.
	minAnswerLife = 20 * time.Second
	maxAnswerLife = 28 * time.Second
	maxAnswers    = 50_000
)

type answer[V any] struct {
	value V
	until time.Time
}

// memo remembers answers, and merges concurrent look-ups of one key. Failures are not remembered.
type memo[K comparable, V any] struct {
	answers *localcache.Cache[K, answer[V]]
	loader  func(context.Context, K) (answer[V], error)
}

func newMemo[K comparable, V any](ask func(context.Context, K) (V, error)) *memo[K, V] {
	return &memo[K, V]{
		answers: localcache.New[K](localcache.Options[answer[V]]{
			Max:  maxAnswers,
			Life: func(a answer[V]) time.Duration { return max(time.Until(a.until), 1) },
		}),
		loader: func(ctx context.Context, key K) (answer[V], error) {
			until := time.Now().Add(minAnswerLife + rand.N(maxAnswerLife-minAnswerLife))
			value, err := ask(ctx, key)
			return answer[V]{value, until}, err
		},
	}
}

func (m *memo[K, V]) get(ctx context.Context, key K) (answer[V], error) {
	return m.answers.Get(ctx, key, m.loader)
}
