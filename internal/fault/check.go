package fault

import (
	"context"
	"errors"
)

// Verdict is the outcome of one check.
type Verdict int

// "Could not check" is kept apart from "found a problem".
const (
	Passed Verdict = iota
	Warning
	Unchecked
	Failed
)

// Finding is one line of `wfarchive doctor`.
type Finding struct {
	Check   string
	Verdict Verdict
	Detail  string
	// Fix is the exact command or setting that cures it.
	Fix string
}

// FindingOf words an error. A halt is a failure with its own remedy. Any other
// error is a failure only if there is a fix to give for it.
func FindingOf(check string, err error, fix string) Finding {
	if halt, ok := errors.AsType[*Halt](err); ok {
		return Finding{check, Failed, halt.Cause, halt.Remedy}
	}
	if fix == "" {
		return Finding{check, Unchecked, err.Error(), ""}
	}
	return Finding{check, Failed, err.Error(), fix}
}

// Check makes one finding.
type Check struct {
	Name string
	// Run returns a *Halt for a problem, and any other error if it could not tell.
	Run func(context.Context) (Finding, error)
	// Advisory makes a problem a warning.
	Advisory bool
	// Needed leaves the later checks unmade if this one returns an error.
	Needed bool
}

// RunChecks makes the checks in order.
func RunChecks(ctx context.Context, checks ...Check) (findings []Finding) {
	var blocker string
	for _, check := range checks {
		if blocker != "" {
			findings = append(findings, Finding{check.Name, Unchecked, "depends on the check of " + blocker, ""})
			continue
		}
		finding, err := check.Run(ctx)
		if err != nil {
			finding = FindingOf(check.Name, err, "")
		}
		if err != nil && check.Needed {
			blocker = check.Name
		}
		if finding.Verdict == Failed && check.Advisory {
			finding.Verdict = Warning
		}
		finding.Check = check.Name
		findings = append(findings, finding)
	}
	return findings
}
