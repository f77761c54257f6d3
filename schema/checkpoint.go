package schema

import (
	"strings"

	"wfarchive/internal/fault"
)

// SetHalt records why ingest stopped, or with nil that it has got past that.
func (c *Checkpoint) SetHalt(halt *fault.Halt) {
	c.Halt, c.HaltCode, c.HaltRemedy = "", "", ""
	if halt != nil {
		c.Halt, c.HaltCode, c.HaltRemedy = halt.Error(), string(halt.Code), halt.Remedy
	}
}

// Halted returns what SetHalt recorded, or nil.
func (c *Checkpoint) Halted() *fault.Halt {
	switch {
	case c.GetHalt() == "":
		return nil
	case c.HaltRemedy == "":
		// Earlier releases stored only the text.
		return &fault.Halt{Cause: c.Halt, Remedy: "ingest then goes on by itself"}
	default:
		return &fault.Halt{Code: fault.Code(c.HaltCode), Cause: strings.TrimSuffix(c.Halt, ": "+c.HaltRemedy), Remedy: c.HaltRemedy}
	}
}
