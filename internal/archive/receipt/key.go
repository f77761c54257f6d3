package receipt

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strings"
)

const shortestSecret = 20

// Key is all that follows from the secret that seals an archive.
type Key struct {
	Private ed25519.PrivateKey
	// Signer tells this key's rows in the table seals from those of any other.
	Signer uint64

	leaf [2]uint64
	mac  []byte
}

// NewKey derives a Key from any text that is hard to guess.
func NewKey(secret string) (*Key, error) {
	secret = strings.Trim(secret, "\ufeff \t\r\n")
	if len(secret) < shortestSecret {
		return nil, errors.New("the seal key must have 20 characters or more: make one with `openssl rand -hex 32`")
	}
	derived, err := hkdf.Key(sha256.New, []byte(secret), nil, "wfarchive seals", 80)
	if err != nil {
		return nil, err
	}
	k := &Key{Private: ed25519.NewKeyFromSeed(derived[:32]), mac: derived[32:64]}
	k.leaf = [2]uint64{binary.LittleEndian.Uint64(derived[64:]), binary.LittleEndian.Uint64(derived[72:])}
	k.Signer = binary.LittleEndian.Uint64(k.Public())
	return k, nil
}

// Public returns the half that checks signatures.
func (k *Key) Public() ed25519.PublicKey { return k.Private.Public().(ed25519.PublicKey) }

// Tag authenticates bytes for one purpose. Its 64 bits are enough, since a
// guess can be tried only by storing it in the archive.
func (k *Key) Tag(purpose string, content []byte) uint64 {
	mac := hmac.New(sha256.New, k.mac)
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(content)
	return binary.LittleEndian.Uint64(mac.Sum(nil))
}
