package relay

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"wfarchive/internal/fault"
)

const (
	extension = ".wfr"
	// container is the version of the file's layout; the batch in it has its own.
	container    = 1
	headerLayout = "wfarchive-relay %d %s %d %s %d\n"
	maxHeader    = 128
	// maxFileBytes bounds a file, and the batch that it unpacks to.
	maxFileBytes = 256 << 20
	maxNumber    = 999_999_999_999
	// noChecksum stands for the file before a stream's first.
	noChecksum = "0000000000000000"
)

var (
	nameShape  = regexp.MustCompile(`^([0-9a-f]{16})-([0-9]{12})-([0-9a-f]{16})$`)
	errDamaged = errors.New("the file is incomplete or damaged")

	// Neither constructor fails with these options.
	packer, _   = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	unpacker, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFileBytes))
)

// A name identifies one file of one stream, and its content.
type name struct {
	stream   string
	number   int64
	checksum string
}

func (n name) stem() string { return fmt.Sprintf("%s-%012d-%s", n.stream, n.number, n.checksum) }

func (n name) String() string { return n.stem() + extension }

// parseName takes any letter case. A carrier's temporary names do not parse.
func parseName(text, extension string) (name, bool) {
	stem, ok := strings.CutSuffix(strings.ToLower(text), extension)
	parts := nameShape.FindStringSubmatch(stem)
	if !ok || parts == nil {
		return name{}, false
	}
	number, err := strconv.ParseInt(parts[2], 10, 64)
	return name{parts[1], number, parts[3]}, err == nil
}

// newStreamID starts with the time, so that names sort from old to new.
func newStreamID() string {
	var random [4]byte
	rand.Read(random[:])
	return fmt.Sprintf("%08x%x", uint32(time.Now().Unix()), random)
}

// streamEnd takes the place of the previous checksum in the first file after a
// restart. It names the stream that ended, and how many files that had.
func streamEnd(stream string, files int64) string { return fmt.Sprintf("%s%010x", stream[10:], files) }

// filesOf returns what a first file knows of the length of a stream, or 0.
func (p *payload) filesOf(stream string) int64 {
	digits, named := strings.CutPrefix(p.previous, stream[10:])
	files, err := strconv.ParseInt(digits, 16, 64)
	if !named || err != nil {
		return 0
	}
	return min(files, maxNumber)
}

func checksum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}

// A payload is the content of a file that has passed its checksum.
type payload struct {
	// previous is the checksum of the file before, which shows a stream that forked.
	previous string
	written  time.Time
	packed   []byte
}

func pack(stream string, number int64, previous string, written time.Time, batch []byte) (name, []byte) {
	header := fmt.Appendf(nil, headerLayout, container, stream, number, previous, written.UnixMilli())
	content := packer.EncodeAll(batch, header)
	return name{stream, number, checksum(content)}, content
}

func parsePayload(n name, content []byte) (*payload, error) {
	if checksum(content) != n.checksum {
		return nil, errDamaged
	}
	end := bytes.IndexByte(content[:min(len(content), maxHeader)], '\n') + 1
	var version, millis int64
	var inside name
	p := &payload{packed: content[end:]}
	_, err := fmt.Sscanf(string(content[:end]), headerLayout, &version, &inside.stream, &inside.number, &p.previous, &millis)
	if version > container {
		return nil, fault.UpgradeNeeded.Haltf("upgrade wfarchive on this side", "file %d has the newer layout %d", n.number, version)
	}
	if err != nil || version != container || inside.stream != n.stream || inside.number != n.number {
		return nil, errDamaged
	}
	p.written = time.UnixMilli(millis)
	return p, nil
}

// batch returns the encoded schema.Batch.
func (p *payload) batch() ([]byte, error) { return unpacker.DecodeAll(p.packed, nil) }

// A file is a name in a folder, as the carrier spelled it.
type file struct {
	name
	dir, base string
}

func (f file) path() string { return filepath.Join(f.dir, f.base) }

func (f file) read() (*payload, error) {
	opened, err := os.Open(f.path())
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileBytes {
		return nil, errDamaged
	}
	content := make([]byte, info.Size())
	// A carrier that starts the file over may cut it short meanwhile.
	size, err := opened.ReadAt(content, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return parsePayload(f.name, content[:size])
}

// moveTo also restores the name's spelling.
func (f file) moveTo(dir string) (file, error) {
	moved := file{f.name, dir, f.String()}
	if moved == f {
		return f, nil
	}
	if err := os.Rename(f.path(), moved.path()); err != nil {
		return f, err
	}
	// Renaming one hard link onto another of the same file leaves both.
	if from, err := os.Lstat(f.path()); err == nil {
		if to, err := os.Lstat(moved.path()); err == nil && os.SameFile(from, to) {
			return moved, os.Remove(f.path())
		}
	}
	return moved, nil
}
