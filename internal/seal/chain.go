// Package seal signs and chains the receipts of all that the archive stores, and compares the tables with that chain.
package seal

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/archive/receipt"
	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

// Seal is one link of the chain. Two processes may seal at once, and give two
// links one number. That repeats some leaves, and the next link names both as its parents.
type Seal struct {
	Number  uint64           `json:"number"`
	Parents []string         `json:"parents,omitempty"`
	At      time.Time        `json:"at"`
	Blocks  []receipt.Header `json:"blocks,omitempty"`
	// Lost names the heads that were kept outside, and were not in the chain when this was made.
	Lost []Fault `json:"lost,omitempty"`
	// Accepted names the faults that an operator has accepted.
	Accepted []string `json:"accepted,omitempty"`
	Standing

	// Hash is that of signed, which is the seal as it is stored.
	Hash   string `json:"-"`
	signed []byte
}

// Standing is what each seal takes over from its parent.
type Standing struct {
	// Since is when sealing began. What was stored by then is sealed as it was found.
	Since time.Time `json:"since"`
	// Tables lists those whose earlier rows are sealed. Of the next, that holds for places below Reached.
	Tables  []string `json:"tables"`
	Reached *int64   `json:"reached,omitempty"`
	// RestoredAt explains why older heads may not be in the chain.
	RestoredAt time.Time `json:"restoredAt,omitzero"`
}

// signedPrefix keeps a seal's signature from passing for that of anything else.
const signedPrefix = "wfarchive seal 1\n"

func (s *Seal) sign(key *receipt.Key) error {
	text, err := json.Marshal(s)
	text = append([]byte(signedPrefix), text...)
	s.signed = base64.StdEncoding.AppendEncode(append(slices.Clip(text), '\n'), ed25519.Sign(key.Private, text))
	s.Hash = hashOf(s.signed)
	return err
}

func hashOf(signed []byte) string {
	sum := sha256.Sum256(signed)
	return hex.EncodeToString(sum[:])
}

// open returns nil for what the key did not sign. A seal that a genuine one names by its hash needs no more proof.
func open(signed []byte, key *receipt.Key, named map[string]uint64) *Seal {
	s := &Seal{Hash: hashOf(signed), signed: signed}
	end := max(bytes.LastIndexByte(signed, '\n'), 0)
	text, found := bytes.CutPrefix(signed[:end], []byte(signedPrefix))
	if !found {
		return nil
	}
	if _, vouched := named[s.Hash]; !vouched {
		signature, err := base64.StdEncoding.Strict().DecodeString(string(signed[end+1:]))
		if err != nil || len(signed)-end-1 != base64.StdEncoding.EncodedLen(len(signature)) || !ed25519.Verify(key.Public(), signed[:end], signature) {
			return nil
		}
	}
	if json.Unmarshal(text, s) != nil {
		return nil
	}
	return s
}

func (s *Seal) store(ctx context.Context, a *archive.Archive) error {
	sum := sha256.Sum256(s.signed)
	return clickhouse.Insert(ctx, a, "seals", []*Seal{s},
		clickhouse.Col("kind", func(*Seal) uint8 { return uint8(receipt.Seal) }),
		clickhouse.Col("signer", func(*Seal) uint64 { return a.Receipts.Key.Signer }),
		clickhouse.Col("id", func(*Seal) uint64 { return binary.LittleEndian.Uint64(sum[:]) }),
		clickhouse.Col("first_place", func(s *Seal) int64 { return int64(s.Number) }),
		clickhouse.Col("data", func(s *Seal) []byte { return s.signed }))
}

// eachStored gives the rows of seals, newest first, with the number that each is filed under.
func eachStored(ctx context.Context, a *archive.Archive, condition string, visit func(number uint64, signed []byte) error) error {
	return a.Each(ctx, func(row clickhouse.Rows) error {
		var number int64
		var signed []byte
		if err := row.Scan(&number, &signed); err != nil {
			return err
		}
		return visit(uint64(number), signed)
	}, "SELECT first_place, data FROM seals WHERE "+a.Receipts.Own(receipt.Seal)+" AND table_name = '' AND "+condition+" ORDER BY first_place DESC")
}

// newest returns the genuine seals with the highest number, or none if the archive has none under this key.
func newest(ctx context.Context, a *archive.Archive) (tips []*Seal, err error) {
	err = eachStored(ctx, a, "true", func(number uint64, signed []byte) error {
		if len(tips) > 0 && number < tips[0].Number {
			return errEnough
		}
		s := open(signed, a.Receipts.Key, nil)
		if s != nil && s.Number == number && !slices.ContainsFunc(tips, func(tip *Seal) bool { return tip.Hash == s.Hash }) {
			tips = append(tips, s)
		}
		return nil
	})
	return tips, unlessEnough(err)
}

func inChain(ctx context.Context, a *archive.Archive, number uint64, hash string) (found bool, err error) {
	err = eachStored(ctx, a, fmt.Sprint("first_place = ", int64(number)), func(_ uint64, signed []byte) error {
		found = found || hashOf(signed) == hash
		return nil
	})
	return found, err
}

// Fault is something wrong with the seals themselves.
type Fault struct {
	// ID stays the same from one check to the next, so that the fault can be accepted.
	ID     string `json:"id"`
	Kind   Kind   `json:"kind"`
	Number uint64 `json:"number"`
}

// chain is all the seals, as they were at one moment.
type chain struct {
	newest *Seal
	// blocks has those of each table that seals name.
	blocks   map[string][]receipt.Header
	faults   []Fault
	accepted map[string]bool
}

// readChain walks from the newest seal to the first.
func readChain(ctx context.Context, a *archive.Archive) (*chain, error) {
	c := &chain{blocks: map[string][]receipt.Header{}, accepted: map[string]bool{}}
	// named has the numbers of the parents that are yet to be met, and met those of the last number.
	named, met := map[string]uint64{}, map[string]uint64{}
	err := eachStored(ctx, a, "true", func(number uint64, signed []byte) error {
		s := open(signed, a.Receipts.Key, named)
		if s == nil || s.Number != number {
			c.faults = append(c.faults, Fault{fmt.Sprint(number, " ", hashOf(signed)), Added, number})
			return nil
		}
		if _, again := met[s.Hash]; again {
			return nil
		}
		for hash, at := range met {
			if at > number {
				delete(met, hash)
			}
		}
		met[s.Hash] = number
		delete(named, s.Hash)
		for _, parent := range s.Parents {
			named[parent] = number - 1
		}
		c.take(s)
		return nil
	})
	for hash, number := range named {
		c.faults = append(c.faults, Fault{hash, Missing, number})
	}
	if err != nil {
		return nil, fmt.Errorf("read the seals: %w", err)
	}
	return c, nil
}

func (c *chain) take(s *Seal) {
	if c.newest == nil {
		c.newest = s
	}
	for _, block := range s.Blocks {
		block.Number = s.Number
		c.blocks[block.Table] = append(c.blocks[block.Table], block)
	}
	for _, id := range s.Accepted {
		c.accepted[id] = true
	}
	c.faults = append(c.faults, s.Lost...)
}

// RequireKey refuses an archive that is sealed, unless this process has its key. Without
// that, whatever it writes would later count as added by an intruder.
func RequireKey(ctx context.Context, a *archive.Archive) error {
	signers, err := clickhouse.One[[]uint64](ctx, a, "SELECT groupUniqArray(signer) FROM seals WHERE kind = ?", uint8(receipt.Seal))
	switch key := a.Receipts.Key; {
	case err != nil:
		return fmt.Errorf("read the seals: %w", err)
	case len(signers) == 0 || key != nil && slices.Contains(signers, key.Signer):
		return nil
	}
	return fault.SealKey.Haltf("set WFARCHIVE_SEAL_KEY to that key, which `wfarchive run` keeps in the file seal.key of its data folder; "+
		"if it is lost, set a new one and run `wfarchive check --accept --yes`", "the archive is sealed under a key that this process does not have")
}
