package mysql

import (
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// filteredTable has what the word filter stopped or masked. A delete there hides
// nothing, since no user sees it anyway, and its image may be the only copy.
var filteredTable = optionalTable{
	name: wildfire.FilteredTable, holds: "what the word filter stopped or masked",
	columns: wildfireColumns[wildfire.BodyTable][:len(wildfireColumns[wildfire.BodyTable])-1], // It has no _to.
	events: func(into *schema.Batch, c rowChange) {
		for _, r := range []row{c.old, c.new} {
			if r != nil {
				// With room for one, the body pins no slab.
				events := builder{bodies: make([]schema.Body, 1), texts: make([]byte, r.textBytes())}
				body := events.body(r, c.version)
				body.MarkFiltered()
				into.Bodies = append(into.Bodies, body)
			}
		}
	},
}
