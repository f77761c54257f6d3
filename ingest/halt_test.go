package ingest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/fault"
	"wfarchive/schema"
)

func TestAHaltStaysInTheCheckpointUntilIngestGetsFurther(t *testing.T) {
	saved := &schema.Checkpoint{Mark: &schema.Mark{Position: "before", ReadThrough: 1000}}
	halt := fault.UnreadableWrite.Haltf("repair it: now", "a statement: UPDATE")
	saved.SetHalt(halt)
	log := newChangeLog(saved, nil)
	haltAfter := func(position string) (found *fault.Halt) {
		log.Reached(position, 1, time.UnixMilli(1000))
		log.queue.Update(func(p *pending) { found = p.checkpoint.Halted() })
		return found
	}
	require.Equal(t, halt, haltAfter("before"))
	require.Nil(t, haltAfter("after"))
}
