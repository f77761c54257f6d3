package web

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
)

// The roles. An operator runs the archive, and an auditor reads what is in it.
const (
	operator = "operator"
	auditor  = "auditor"
)

const recordTimeout = 10 * time.Second

var holderName = regexp.MustCompile(`^[\pL\pN_.@-]{1,64}$`)

// A holder is whoever has one token.
type holder struct {
	Name   string   `json:"name"`
	Roles  []string `json:"roles"`
	digest [sha256.Size]byte
}

type keyring []*holder

// newKeyring names a bad entry by its number alone, as any part of it may be the secret.
func newKeyring(adminToken string, named []string) (keyring, error) {
	var keys keyring
	if adminToken != "" {
		keys = append(keys, &holder{"admin", []string{operator, auditor}, sha256.Sum256([]byte(adminToken))})
	}
	for i, entry := range named {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		name, rest, _ := strings.Cut(entry, ":")
		role, token, _ := strings.Cut(rest, ":")
		name, role, token = strings.TrimSpace(name), strings.ToLower(strings.TrimSpace(role)), strings.TrimSpace(token)
		if !holderName.MatchString(name) || role != operator && role != auditor || len(strings.Fields(token)) != 1 {
			return nil, fmt.Errorf("entry %d of admin_tokens must be name:operator:token or name:auditor:token, with no spaces inside and commas between entries", i+1)
		}
		switch known := keys.find(token); {
		case known == nil:
			keys = append(keys, &holder{name, []string{role}, sha256.Sum256([]byte(token))})
		case known.Name != name:
			return nil, fmt.Errorf("entry %d of admin_tokens repeats the token of another name: give each their own", i+1)
		case !slices.Contains(known.Roles, role):
			known.Roles = append(known.Roles, role)
		}
	}
	return keys, nil
}

// find compares every digest, so that timing tells nothing of a token, not even its length.
func (k keyring) find(token string) (found *holder) {
	digest := sha256.Sum256([]byte(token))
	for _, candidate := range k {
		if subtle.ConstantTimeCompare(digest[:], candidate.digest[:]) == 1 {
			found = candidate
		}
	}
	return found
}

type callerKey struct{}

func (k keyring) identify(c *fiber.Ctx) error {
	if len(k) == 0 {
		return Fail(fiber.StatusForbidden, "the admin API is off: set WFARCHIVE_ADMIN_TOKEN")
	}
	scheme, token, _ := strings.Cut(c.Get(fiber.HeaderAuthorization), " ")
	found := k.find(strings.TrimSpace(token))
	if found == nil || !strings.EqualFold(scheme, "Bearer") {
		c.Set(fiber.HeaderWWWAuthenticate, "Bearer")
		return Fail(fiber.StatusUnauthorized, "send the admin token as Authorization: Bearer TOKEN")
	}
	c.Locals(callerKey{}, found)
	return c.Next()
}

func caller(c *fiber.Ctx) *holder {
	found, _ := c.Locals(callerKey{}).(*holder)
	return found
}

// Caller returns the name of the token behind a request to Admin or Audit.
func Caller(c *fiber.Ctx) string { return caller(c).Name }

// CallerIn is Caller for the work that Call runs. It is empty for any other.
func CallerIn(ctx context.Context) string {
	if found, _ := ctx.Value(callerKey{}).(*holder); found != nil {
		return found.Name
	}
	return ""
}

// AdmitAuditor is the guard of Audit for a request whose signed link names a token.
func (a *App) AdmitAuditor(ctx context.Context, c *fiber.Ctx, name, action string, detail any) error {
	if !slices.ContainsFunc(a.keys, func(h *holder) bool { return h.Name == name && slices.Contains(h.Roles, auditor) }) {
		return Fail(fiber.StatusForbidden, "the token that this link was given to no longer has the auditor role")
	}
	return a.writeLog(ctx, name, c.IP(), action, detail)
}

func (a *App) mountGuards() error {
	keys, err := newKeyring(a.options.AdminToken, a.options.AdminTokens)
	if err != nil {
		return err
	}
	a.keys = keys
	a.fiber.Get("/api/whoami", keys.identify, func(c *fiber.Ctx) error { return Reply(c, caller(c)) })
	a.Admin = a.fiber.Group("/api/admin", keys.identify, a.requireRole(operator))
	a.Audit = a.fiber.Group("/api/audit", keys.identify, a.requireRole(auditor))
	return nil
}

func (a *App) requireRole(role string) fiber.Handler {
	return func(c *fiber.Ctx) error {
		if !slices.Contains(caller(c).Roles, role) {
			return Fail(fiber.StatusForbidden, "this needs a token with the %s role", role)
		}
		polling := role == operator && (c.Method() == fiber.MethodGet || c.Method() == fiber.MethodHead)
		if !polling {
			// Fiber would decompress the body, past the limit on its size.
			c.Request().Header.Del(fiber.HeaderContentEncoding)
			// A request saved by a Windows editor starts with a byte order mark.
			if body, marked := bytes.CutPrefix(c.Body(), []byte("\uFEFF")); marked {
				c.Request().SetBodyString(string(body))
			}
			if err := a.record(c); err != nil {
				return err
			}
		}
		return c.Next()
	}
}

func (a *App) record(c *fiber.Ctx) error {
	if a.options.Record == nil {
		return Fail(fiber.StatusNotImplemented, "this node has no ClickHouse for the audit log: ask a query node")
	}
	// No handler reads it, so the log would show a filter that was not applied.
	if len(c.Request().URI().QueryString()) > 0 {
		return Fail(fiber.StatusBadRequest, "send the fields as a JSON body, and none in the URL")
	}
	var fields map[string]json.RawMessage
	if body := c.Body(); len(body) > 0 && json.Unmarshal(body, &fields) != nil {
		return Fail(fiber.StatusBadRequest, "the request body must be a JSON object")
	}
	if repeatsField(c.Body()) {
		return Fail(fiber.StatusBadRequest, "the request body names a field twice")
	}
	return a.writeLog(context.Background(), Caller(c), c.IP(), c.Method()+" "+c.OriginalURL(), fields)
}

func (a *App) writeLog(ctx context.Context, actor, origin, action string, detail any) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	if err := a.options.Record(ctx, actor, origin, action, detail); err != nil {
		return Unavailable("refused, because the audit log cannot be written", err)
	}
	return nil
}

// repeatsField finds what the log and a handler could read differently. A
// handler matches names in any letter case.
func repeatsField(object []byte) bool {
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		token, _ := decoder.Token()
		name := strings.ToUpper(strings.ToLower(fmt.Sprint(token)))
		if seen[name] {
			return true
		}
		seen[name] = true
	}
	return false
}
