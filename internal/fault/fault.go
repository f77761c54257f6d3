// Package fault separates outages, which are retried, from problems that need
// an operator, which name their remedy.
package fault

import (
	"errors"
	"fmt"
)

// RepairCommand is the remedy wherever changes were lost on their way.
const RepairCommand = "run `wfarchive verify --repair`"

// Halt stops a stage, because going on would lose or misread data.
type Halt struct {
	// Code and Values are those of its trouble in health.
	Code          Code
	Values        Values
	Cause, Remedy string
}

func (h *Halt) Error() string { return h.Cause + ": " + h.Remedy }

// Haltf builds a Halt with no code of its own. A stage's halts use Code.Haltf.
func Haltf(remedy, cause string, args ...any) *Halt {
	return &Halt{Cause: fmt.Sprintf(cause, args...), Remedy: remedy}
}

// IsHalt reports whether waiting will not cure err.
func IsHalt(err error) bool {
	_, ok := errors.AsType[*Halt](err)
	return ok
}

// Refusal is a request that is wrong in itself.
type Refusal struct {
	Reason string
	// Code, if set, tells programs which refusal it is, and Data has what they need to word it or to mend the request.
	Code string
	Data any
}

func (r *Refusal) Error() string { return r.Reason }

// Refusef builds a Refusal.
func Refusef(reason string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(reason, args...)}
}

// Coded builds a Refusal that a user of the console can meet. The console must have words for its code.
func Coded(code string, data any, reason string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(reason, args...), Code: code, Data: data}
}

// OtherSitef builds the halt that keeps two sites' messages apart.
func OtherSitef(cause string, args ...any) *Halt {
	return OtherSite.Haltf("give each site its own stream and archive, and check the source, stream and ClickHouse URLs; "+
		"if the site has really moved, run `wfarchive source accept`", cause, args...)
}

// IsOtherSite reports whether err is that halt.
func IsOtherSite(err error) bool {
	halt, ok := errors.AsType[*Halt](err)
	return ok && halt.Code == OtherSite
}
