package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/content"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// Naming is a notice that a group was created or renamed. It is all that
// is left of the names that groups had before the directory was first copied.
type Naming struct {
	// Head is the notice without its payload.
	Head *schema.Body
	Name string
}

// namings is those that this process has read. Finding a group's takes a pass over
// all its messages, so only the first call pays for that, and later ones read what has arrived since.
type namings struct {
	sync.Mutex
	byGroup map[string]map[int64]Naming
	// read is when each group's were last asked for, and "" stands for all groups.
	read map[string]time.Time
}

// Namings returns those of some groups, or of all for nil, in no order. It judges no removal.
func (a *Archive) Namings(ctx context.Context, groups []string) ([]Naming, error) {
	began, asked, homes := time.Now(), groups, Groups{}
	query := fmt.Sprintf("SELECT mid, sender, conv_target, data FROM bodies PREWHERE content_type IN (104, 110) WHERE conv_type = %d AND deleted_at = 0", wildfire.Group)
	if groups == nil {
		asked = []string{""}
	} else {
		query += " AND conv IN homes"
	}
	for _, group := range groups {
		homes.Add(group, 0)
	}
	if read := a.namings.oldestRead(asked); !read.IsZero() {
		// A row is stamped before it is visible.
		query += fmt.Sprint(" AND stored_at >= now() - ", int64((time.Since(read) + 2*clickhouse.InsertTimeout).Seconds()))
	}
	var arrived []Naming
	err := a.EachUnlogged(ctx, nil, clickhouse.Into(&arrived, func(row clickhouse.Rows, n *Naming) error {
		var data []byte
		n.Head = &schema.Body{ConvType: wildfire.Group}
		err := row.Scan(&n.Head.Mid, &n.Head.Sender, &n.Head.ConvTarget, &data)
		n.Name = content.Read(data).Text
		return err
	}), query, homes.homes())
	if err != nil {
		return nil, fmt.Errorf("read the earlier names of groups: %w", err)
	}
	return a.namings.merge(arrived, asked, began), nil
}

func (n *namings) oldestRead(groups []string) time.Time {
	n.Lock()
	defer n.Unlock()
	oldest := time.Now()
	for _, group := range groups {
		if read := slices.MaxFunc([]time.Time{n.read[group], n.read[""]}, time.Time.Compare); read.Before(oldest) {
			oldest = read
		}
	}
	return oldest
}

// merge takes in what was read of some groups, and returns all that they have.
func (n *namings) merge(arrived []Naming, groups []string, read time.Time) (all []Naming) {
	n.Lock()
	defer n.Unlock()
	if n.read == nil {
		n.byGroup, n.read = map[string]map[int64]Naming{}, map[string]time.Time{}
	}
	for _, naming := range arrived {
		group := naming.Head.ConvTarget
		if n.byGroup[group] == nil {
			n.byGroup[group] = map[int64]Naming{}
		}
		n.byGroup[group][naming.Head.Mid] = naming
	}
	for _, group := range groups {
		n.read[group] = read
	}
	if slices.Contains(groups, "") {
		groups = slices.Collect(maps.Keys(n.byGroup))
	}
	for _, group := range groups {
		all = slices.AppendSeq(all, maps.Values(n.byGroup[group]))
	}
	return all
}
