package verify

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"wfarchive/schema"
	"wfarchive/schema/rules"
	"wfarchive/schema/wildfire"
)

func TestEachSourceRowMeetsItsOwnStoredRow(t *testing.T) {
	row := func(user, shown string, contentType int32) *schema.Delivery {
		return &schema.Delivery{Mid: 1, User: user, ConvType: wildfire.Group, ConvTarget: shown, ShownTarget: shown, ContentType: contentType}
	}
	stored := func(row *schema.Delivery, version uint64, deletedAt int64) TimelineFingerprint {
		row = row.CloneVT()
		row.Version, row.DeletedAt = version, deletedAt
		return TimelineFingerprint{Delivery: row, Conv: row.Conversation().Hash()}
	}
	bob, recall, elsewhere, pending := row("bob", "team", 1), row("bob", "team", wildfire.RecallType), row("bob", "club", 1), row("bob", "", 1)
	type (
		source   = []*schema.Delivery
		archived = []TimelineFingerprint
	)
	var found []string
	c := comparer{inForce: rules.New(nil, nil), differ: func(d Difference) { found = append(found, d.Row+" "+d.Detail) }}
	const missing, hidden = `timeline row of user "bob" `, `timeline row of user "bob" being hidden`
	for name, test := range map[string]struct {
		source       source
		stored       archived
		found        []string
		onlyArchived int64
	}{
		"a redelivery is one row":         {source{bob, bob}, archived{stored(bob, 1, 0)}, nil, 0},
		"and is missing once":             {source{bob, bob}, nil, []string{missing}, 0},
		"another user's row is no match":  {source{bob}, archived{stored(row("eve", "team", 1), 1, 0)}, []string{missing}, 1},
		"nor another conversation's":      {source{bob}, archived{stored(elsewhere, 1, 0)}, []string{missing}, 1},
		"nor a recall's":                  {source{bob, recall}, archived{stored(recall, 1, 0)}, []string{missing}, 0},
		"nor one that awaits its place":   {source{bob}, archived{stored(pending, 1, 0)}, []string{missing}, 1},
		"the newest version hides":        {source{bob}, archived{stored(bob, 2, 5), stored(recall, 3, 0), stored(bob, 1, 0)}, []string{hidden}, 1},
		"the newest version shows":        {source{bob}, archived{stored(bob, 1, 5), stored(bob, 2, 0)}, nil, 0},
		"the archive knows a lost place":  {source{pending}, archived{stored(bob, 1, 0), stored(recall, 1, 0)}, nil, 1},
		"a recall does not stand for it":  {source{pending}, archived{stored(recall, 1, 0)}, []string{missing}, 1},
		"neither side knows a lost place": {source{pending}, archived{stored(pending, 1, 0)}, nil, 0},
	} {
		found, c.summary = nil, new(Summary)
		c.compareRows(&message{rows: test.source, storedRows: test.stored})
		assert.Equal(t, test.found, found, name)
		assert.Equal(t, test.onlyArchived, c.summary.OnlyArchived, name)
	}
}
