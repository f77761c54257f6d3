package mysql

import (
	"encoding/json"

	"wfarchive/ingest/mysql/binlog"
	"wfarchive/internal/fault"
)

// position is a transaction boundary, with all that a reader must know there.
type position struct {
	Server string `json:"server"`
	binlog.Point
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
	if json.Unmarshal([]byte(text), &p) != nil || p.Server == "" || p.File == "" || p.Offset < binlog.FirstOffset || p.Offset > binlog.LastStartOffset {
		return p, fault.SourceSetup.Haltf("point the source URL at the database that this archive was made from, or use a new stream and archive",
			"the saved position is not a point in a MySQL binary log")
	}
	return p, nil
}
