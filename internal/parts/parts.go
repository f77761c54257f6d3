// Package parts reads the names of ClickHouse's data parts, which tell whose rows each one holds.
package parts

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
)

// A part that was set aside has a reason before its name, and may have a number after it.
var namePattern = regexp.MustCompile(`^(?:[a-z-]+_)??(all|\d+)_(\d+)_(\d+)_\d+(?:_(\d+))?(?:_try\d+)?$`)

// Name says what a part holds. Each insert and each mutation takes the table's next
// block number, and a part has the rows of its partition from block First to Last.
type Name struct {
	Partition   string
	First, Last uint64
	// Mutation is the block number of the latest mutation that rewrote it, or 0.
	Mutation uint64
}

// Parse reads the name of a part's folder, such as 2026_1_9_2 or broken-on-start_all_4_4_0_7.
func Parse(folder string) (name Name, ok bool) {
	fields := namePattern.FindStringSubmatch(folder)
	if fields == nil {
		return Name{}, false
	}
	name.Partition = fields[1]
	for i, number := range []*uint64{&name.First, &name.Last, &name.Mutation} {
		value, err := strconv.ParseUint(cmp.Or(fields[i+2], "0"), 10, 63)
		if err != nil {
			return Name{}, false
		}
		*number = value
	}
	return name, name.First <= name.Last
}

// Contains reports whether other's blocks are all within the part's.
func (n Name) Contains(other Name) bool {
	return n.Partition == other.Partition && n.First <= other.First && other.Last <= n.Last
}

// CoveredBy reports whether sound parts of the same unreplicated table provably hold all the
// part's rows: each of its blocks is in one of them, or is known to be no insert of its partition.
//
// The sound parts must have existed before this one was set aside. Later ones prove nothing:
// once all_3_4_1 is gone, all_1_2_1 and all_5_5_0 merge into all_1_5_2, which lacks its rows.
func (n Name) CoveredBy(sound []Name) bool {
	type span struct{ first, last uint64 }
	var known []span
	for _, part := range sound {
		if part.Partition == n.Partition {
			known = append(known, span{part.First, part.Last})
		} else {
			known = append(known, span{part.First, part.First}, span{part.Last, part.Last})
		}
		if part.Mutation > 0 {
			known = append(known, span{part.Mutation, part.Mutation})
		}
	}
	slices.SortFunc(known, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	next := n.First
	for _, blocks := range known {
		if blocks.first <= next {
			next = max(next, blocks.last+1)
		}
	}
	return next > n.Last
}
