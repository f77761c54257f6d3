package relay

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

const (
	journalExtension = ".open"
	// journalMode lets a repair that another user runs share the journal.
	journalMode = 0o660
	// A frame is its batch's length and CRC-32, then the batch.
	frameHeader = 8

	// A file is closed at rollBytes, or rollInterval after its first event.
	rollBytes    = 4 << 20
	rollInterval = 2 * time.Second
	// idleInterval closes a file of watermarks alone. It shows the sink a lost last file,
	// and must be well under the time for which verify waits for progress.
	idleInterval = 5 * time.Second
)

// A journal gathers the batches of the next file. Its name is the outbox's
// whole state: the stream, the next number, and the last file's checksum.
type journal struct {
	file
	// size counts the bytes of its whole frames.
	size int64
	// due is when to close it; zero while it is empty.
	due time.Time
}

func createJournal(dir string, n name) (*journal, error) {
	j := &journal{file: file{n, dir, n.stem() + journalExtension}}
	return j, replaceFile(j.path(), nil, journalMode)
}

// parseFrames joins the batches up to the first frame that is not whole. It fails
// at a later release's frame, which must not be cut off as if it were torn.
func parseFrames(content []byte) (joined *schema.Batch, size int64, _ error) {
	joined = &schema.Batch{Format: schema.Format}
	for rest := content; len(rest) >= frameHeader; {
		end := frameHeader + int64(binary.BigEndian.Uint32(rest))
		if end > int64(len(rest)) || crc32.ChecksumIEEE(rest[frameHeader:end]) != binary.BigEndian.Uint32(rest[4:]) {
			break
		}
		batch, err := schema.DecodeBatch(rest[frameHeader:end])
		if errors.Is(err, schema.ErrNewerFormat) {
			return nil, 0, fault.Haltf(stream.Upgrade, "the outbox's open file: %v", err)
		}
		if err != nil {
			break
		}
		joined.Append(batch)
		rest, size = rest[end:], size+end
	}
	return joined, size, nil
}

func (j *journal) read() (*schema.Batch, int64, error) {
	content, err := os.ReadFile(j.path())
	if err != nil {
		return nil, 0, err
	}
	return parseFrames(content)
}

// append is durable. It first cuts off what a crash left of a frame.
func (j *journal) append(batch *schema.Batch) error {
	stamped := &schema.Batch{Format: schema.Format}
	stamped.Append(batch)
	frame := make([]byte, frameHeader+stamped.SizeVT())
	if _, err := stamped.MarshalToSizedBufferVT(frame[frameHeader:]); err != nil {
		return err
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.BigEndian.PutUint32(frame[4:], crc32.ChecksumIEEE(frame[frameHeader:]))

	opened, err := os.OpenFile(j.path(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer opened.Close()
	if err := opened.Truncate(j.size); err != nil {
		return err
	}
	_, err = opened.WriteAt(frame, j.size)
	if err := errors.Join(err, opened.Sync()); err != nil {
		// After a failed fsync the frame may read as whole and yet not be on disk.
		return errors.Join(err, opened.Truncate(j.size))
	}
	j.size += int64(len(frame))
	interval := rollInterval
	if batch.Empty() {
		interval = idleInterval
	}
	if due := time.Now().Add(interval); j.due.IsZero() || due.Before(j.due) {
		j.due = due
	}
	return nil
}

func (j *journal) ripe() bool { return j.size >= rollBytes || j.size > 0 && time.Now().After(j.due) }

// lacks reports whether the journal is short of a point that its stream had reached.
func (j *journal) lacks(stream string, number, size int64) bool {
	return j.stream == stream && (j.number < number || j.number == number && j.size < size)
}
