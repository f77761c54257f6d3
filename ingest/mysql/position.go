package mysql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"wfarchive/internal/fault"
)

const (
	// A log file's first event follows its four magic bytes.
	firstOffset = 4
	// The protocol cannot start further into a file. Only the transactions
	// that end a file reach beyond it.
	lastStartOffset = math.MaxUint32
)

// point is a place in one server's log.
type point struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p point) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

func (p point) before(other point) bool {
	return cmp.Or(cmp.Compare(fileNumber(p.File), fileNumber(other.File)), cmp.Compare(p.Offset, other.Offset)) < 0
}

func fileNumber(file string) uint64 { return number(file[strings.LastIndexByte(file, '.')+1:]) }

// position is a transaction boundary, with all that a reader must know there.
type position struct {
	Server string `json:"server"`
	point
	// When the file was begun. It tells files of the same name apart.
	Created uint32 `json:"created"`
	// Nil while the server writes no GTIDs.
	GTIDs *string `json:"gtids,omitempty"`
	// The tables whose columns are not in Wildfire's order, under their column names.
	Columns map[string][]string `json:"columns,omitempty"`
	// The prepared XA transactions that touch no message table.
	Prepared []string `json:"prepared,omitempty"`
}

func (p position) String() string {
	text, _ := json.Marshal(p) // strings and numbers cannot fail
	return string(text)
}

func parsePosition(text string) (position, error) {
	var p position
	if json.Unmarshal([]byte(text), &p) != nil || p.Server == "" || p.File == "" || p.Offset < firstOffset || p.Offset > lastStartOffset {
		return p, fault.SourceSetup.Haltf("point the source URL at the database that this archive was made from, or use a new stream and archive",
			"the saved position is not a place in a MySQL binary log")
	}
	return p, nil
}
