package binlog

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	// FirstOffset follows a log file's four magic bytes.
	FirstOffset = 4
	// LastStartOffset is the furthest that a dump can start. Only the transactions
	// that end a file reach beyond it.
	LastStartOffset = math.MaxUint32
)

// Point is a file and an offset in one server's log.
type Point struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p Point) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Before orders files by their numbers.
func (p Point) Before(other Point) bool {
	return cmp.Or(cmp.Compare(fileNumber(p.File), fileNumber(other.File)), cmp.Compare(p.Offset, other.Offset)) < 0
}

func fileNumber(file string) uint64 {
	n, _ := strconv.ParseUint(file[strings.LastIndexByte(file, '.')+1:], 10, 64)
	return n
}
