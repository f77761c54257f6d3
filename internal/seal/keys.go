package seal

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/durable"
	"wfarchive/internal/fault"
)

// KeyFile is where, in a data folder, the key is kept if no setting gives one.
const KeyFile = "seal.key"

// ReadKey returns nil if the folder has none.
func ReadKey(dir string) (*receipt.Key, error) {
	path := filepath.Join(dir, KeyFile)
	secret, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the seal key: %w; run this as the user that owns it, or set WFARCHIVE_SEAL_KEY", err)
	}
	key, err := receipt.NewKey(string(secret))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// MakeKey puts a new key in a folder that has none. It never replaces one.
func MakeKey(dir string) error {
	path := filepath.Join(dir, KeyFile)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := durable.WriteFile(draft, []byte(rand.Text()+rand.Text()+"\n"), 0o600); err != nil {
		return err
	}
	// A link fails where a rename would replace the key of another process.
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return durable.Sync(dir)
}

// FormatPublicKey writes it as people pass it on.
func FormatPublicKey(key ed25519.PublicKey) string { return hex.EncodeToString(key) }

// ParsePublicKey reads what FormatPublicKey wrote.
func ParsePublicKey(text string) (ed25519.PublicKey, error) {
	key, err := hex.DecodeString(strings.Trim(text, "\ufeff \t\r\n"))
	if err != nil || len(key) != ed25519.PublicKeySize {
		return nil, fault.Refusef("a public key is 64 hexadecimal digits, as `wfarchive seals` prints it")
	}
	return key, nil
}

// CheckKey is doctor's look at the key.
func CheckKey(ctx context.Context, a *archive.Archive) error {
	if err := RequireKey(ctx, a); err != nil || a.Receipts.Key != nil {
		return err
	}
	return ErrNoKey
}
