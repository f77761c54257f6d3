package binlog

import (
	"encoding/binary"
	"errors"
)

// ErrDamaged means that an event does not have the form of its kind.
var ErrDamaged = errors.New("the event is damaged")

// cursor reads the fields of an event. Past the end it yields zeros and sets
// short, so that a parser needs to check only once.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.short = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) uint(size uint64) uint64 { return littleEndian(c.take(size)) }

// packed reads a length-encoded integer.
func (c *cursor) packed() uint64 {
	switch first := c.uint(1); first {
	case 0xfc:
		return c.uint(2)
	case 0xfd:
		return c.uint(3)
	case 0xfe:
		return c.uint(8)
	default:
		return first
	}
}

// bitmap reads one bit for each of n things.
func (c *cursor) bitmap(n int) []byte { return c.take(uint64(n+7) / 8) }

func isSet(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

func littleEndian(b []byte) (n uint64) {
	if cap(b) >= 8 { // one load and a mask are faster than the loop
		return binary.LittleEndian.Uint64(b[:8]) & (1<<(8*uint(len(b))) - 1)
	}
	for i, digit := range b {
		n |= uint64(digit) << (8 * i)
	}
	return n
}

func bigEndian(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}
