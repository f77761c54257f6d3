package export

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"wfarchive/internal/seal"
	"wfarchive/query/auditor"
)

// SignatureName holds the 64 bytes of the manifest's Ed25519 signature.
const SignatureName = "manifest.sig"

// Proof says that the export's dates were compared with the seals, and nothing differed.
type Proof struct {
	PublicKey   string    `json:"publicKey"`
	SealedSince time.Time `json:"sealedSince"`
	Seal        uint64    `json:"seal"`
	SealHash    string    `json:"sealHash"`
	RowsChecked int64     `json:"rowsChecked"`
}

// writeChecked compares all the messages of the export's dates, since one that was dropped, or altered so
// as not to match, is never met on the way. It does so last, to cover changes made while the files were written.
func (e *Export) writeChecked(ctx context.Context, to destination, after *auditor.Key) error {
	if err := e.write(ctx, to, after); err != nil {
		return err
	}
	checked, err := seal.Vouch(ctx, e.archive, e.manifest.Request.From, e.manifest.Request.To, e.CheckProgress)
	if key := e.archive.Receipts.Key; key != nil {
		e.manifest.Proof = &Proof{seal.FormatPublicKey(key.Public()), checked.Since, checked.Seal, checked.Hash, checked.Rows}
	}
	return err
}

// writeManifest gives save the signature, if there is a key, and then the manifest.
func (e *Export) writeManifest(save func(name string, content []byte) error) error {
	var text bytes.Buffer
	if err := writeJSON(&text, e.manifest); err != nil {
		return err
	}
	if key := e.archive.Receipts.Key; key != nil {
		if err := save(SignatureName, ed25519.Sign(key.Private, text.Bytes())); err != nil {
			return err
		}
	}
	return save(ManifestName, text.Bytes())
}

// ErrNotGenuine is the outcome of a Check that found something wrong.
var ErrNotGenuine = errors.New("the export is not as it was signed")

// A manifest names each file in about 200 bytes, so this allows for millions.
const maxManifestBytes = 1 << 30

// litter is what file browsers leave in a folder.
var litter = []string{".DS_Store", "Thumbs.db", "desktop.ini"}

// Check proves an export, as a folder or a zip, by a public key alone. It tells found of each file that is missing, altered or added.
func Check(location string, key ed25519.PublicKey, found func(kind seal.Kind, name string)) (Manifest, error) {
	info, err := os.Stat(location)
	if err != nil {
		return Manifest{}, err
	}
	if info.IsDir() {
		return checkFiles(os.DirFS(location), key, found)
	}
	zipped, err := zip.OpenReader(location)
	if err != nil {
		return Manifest{}, fmt.Errorf("%s is neither an export's folder nor its zip: %w", location, err)
	}
	defer zipped.Close()
	return checkFiles(zipped, key, found)
}

func checkFiles(files fs.FS, key ed25519.PublicKey, found func(seal.Kind, string)) (Manifest, error) {
	manifest, err := readSigned(files, key)
	if err != nil {
		return manifest, err
	}
	sums := map[string]string{}
	for _, file := range manifest.Files {
		sums[file.Name] = file.SHA256
	}
	for _, file := range manifest.Media {
		sums[file.Name] = file.SHA256.String()
	}
	differences := 0
	differs := func(kind seal.Kind, name string) {
		differences++
		found(kind, name)
	}
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == ManifestName || name == SignatureName {
			return err
		}
		want, listed := sums[name]
		delete(sums, name)
		if !listed {
			if !slices.Contains(litter, path.Base(name)) {
				differs(seal.Added, name)
			}
			return nil
		}
		sum, err := sumIn(files, name)
		if errors.Is(err, zip.ErrChecksum) || err == nil && sum != want {
			differs(seal.Altered, name)
			return nil
		}
		return err
	})
	if err != nil {
		return manifest, err
	}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		differs(seal.Missing, name)
	}
	if differences > 0 {
		return manifest, fmt.Errorf("%w: %d of its files differ", ErrNotGenuine, differences)
	}
	return manifest, nil
}

// readSigned parses nothing that the key did not sign.
func readSigned(files fs.FS, key ed25519.PublicKey) (manifest Manifest, err error) {
	text, err := readUpTo(files, ManifestName, maxManifestBytes)
	if err != nil {
		return manifest, fmt.Errorf("this is not a finished export (%w): name the folder that holds %s", err, ManifestName)
	}
	signature, err := readUpTo(files, SignatureName, ed25519.SignatureSize+1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return manifest, fmt.Errorf("%w: it has no %s", ErrNotGenuine, SignatureName)
	case err != nil:
		return manifest, err
	case !ed25519.Verify(key, text, signature):
		return manifest, fmt.Errorf("%w: %s was changed, or was signed by another key than the one given", ErrNotGenuine, ManifestName)
	}
	err = json.Unmarshal(text, &manifest)
	return manifest, err
}

func readUpTo(files fs.FS, name string, limit int64) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func sumIn(files fs.FS, name string) (string, error) {
	file, err := files.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}
