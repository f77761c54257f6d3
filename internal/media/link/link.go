// Package link makes and reads the short-lived links by which files are served.
package link

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"wfarchive/schema"
)

const (
	// Life is the least that a link has left when it is made.
	Life = time.Hour
	// Step is how long a message keeps the same link, so that replies and pictures can be cached.
	Step = 10 * time.Minute
)

// The reasons why a token does not open.
var (
	ErrForged  = errors.New("the link is not one of this archive's")
	ErrExpired = errors.New("the link has expired: load the message again")
)

// Grant is what a link says: who was shown which file of which message.
// It proves no right by itself, so whoever serves the file asks again.
type Grant struct {
	Mid int64 `json:"m"`
	// Key is the hash of the file's URL.
	Key uint64 `json:"k"`
	// Auditor is the name of a token. If it is empty, User saw the message in Shown.
	Auditor string `json:"a,omitempty"`
	User    string `json:"u,omitempty"`
	// Shown is as the user names it, or for an auditor, where the body is kept.
	Shown schema.Conversation `json:"c,omitzero"`
}

type sealed struct {
	Grant
	Expires int64 `json:"e"`
}

// Signer also encrypts, since links are passed on and logged, and a grant names people.
type Signer struct {
	aead     cipher.AEAD
	nonceKey []byte
}

// NewSigner takes a secret that all query nodes share.
func NewSigner(secret string) (*Signer, error) {
	if secret == "" {
		return nil, errors.New("the store's label has no key for links")
	}
	block, err := aes.NewCipher(mac([]byte(secret), []byte("seal")))
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &Signer{aead, mac([]byte(secret), []byte("nonce"))}, err
}

func mac(key, text []byte) []byte {
	sum := hmac.New(sha256.New, key)
	sum.Write(text)
	return sum.Sum(nil)
}

// Sign returns a token that is safe in a path. The nonce follows from the
// text, so every node gives the same token, and no two texts share a nonce.
func (s *Signer) Sign(grant Grant, now time.Time) string {
	text, _ := json.Marshal(sealed{grant, Renewal(now).Add(Life).Unix()}) // These types always encode.
	nonce := mac(s.nonceKey, text)[:s.aead.NonceSize()]
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nonce, nonce, text, nil))
}

// Users and auditors have a route each, and neither's link opens on the other's.
const (
	UserRoute    = "/api/files/user/"
	AuditorRoute = "/api/files/auditor/"
)

// Route is where the grant is served.
func (g Grant) Route() string {
	if g.Auditor != "" {
		return AuditorRoute
	}
	return UserRoute
}

// Path returns a link with no host. It ends in the file's name, by which apps choose a viewer.
func (s *Signer) Path(grant Grant, name string) string {
	return grant.Route() + s.Sign(grant, time.Now()) + "/" + url.PathEscape(name)
}

// Renewal is when Sign will give another token. A reply that holds one may be reused until then.
func Renewal(now time.Time) time.Time { return now.Truncate(Step).Add(Step) }

// Open returns what a token grants.
func (s *Signer) Open(token string, now time.Time) (Grant, error) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(token)
	size := s.aead.NonceSize()
	if err != nil || len(data) < size {
		return Grant{}, ErrForged
	}
	var opened sealed
	text, err := s.aead.Open(nil, data[:size], data[size:], nil)
	if err != nil || json.Unmarshal(text, &opened) != nil {
		return Grant{}, ErrForged
	}
	if now.Unix() >= opened.Expires {
		return Grant{}, ErrExpired
	}
	return opened.Grant, nil
}
