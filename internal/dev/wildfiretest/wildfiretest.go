// Package wildfiretest does what only a Wildfire server does, for the simulator and the tests.
package wildfiretest

import (
	"time"

	"wfarchive/schema"
)

const midNodeShift = 15

// NewMid builds a message id as a Wildfire node does.
func NewMid(sent time.Time, node, counter int) int64 {
	return schema.FirstMid(sent) | int64(node)<<midNodeShift | int64(counter)
}

// BodyShard returns the body table of a mid on an IM server that runs in zone.
func BodyShard(mid int64, zone *time.Location) int {
	year, month, _ := schema.MidTime(mid).In(zone).Date()
	return year%3*12 + int(month) - 1
}
