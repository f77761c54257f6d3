package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"wfarchive/ingest"
	"wfarchive/internal/fault"
)

const directoryCheck = "Directory"

type diagnosing interface {
	Diagnose(context.Context) []fault.Finding
}

// checkDirectory says what the archive goes without. That is only a warning, since messages are archived all the same.
func (v *visit) checkDirectory(ctx context.Context) (findings []fault.Finding) {
	source, _ := v.source.(ingest.OptionalSource)
	switch {
	case v.Directory != nil:
		var err error
		if source, err = v.Directory(ctx); err != nil {
			return failure(directoryCheck, err, "check WFARCHIVE_DIRECTORY_URL, and that the server is running")
		}
		if server, can := source.(diagnosing); can {
			findings = server.Diagnose(ctx)
		}
		for i := range findings {
			findings[i].Check = directoryCheck + ": " + findings[i].Check
		}
	case v.source == nil:
		return nil
	case source == nil:
		return []fault.Finding{{Check: directoryCheck, Verdict: fault.Warning,
			Detail: "MongoDB has only messages, so the archive misses the names of users and groups, and who was in which group",
			Fix:    "set WFARCHIVE_DIRECTORY_URL to Wildfire's MySQL database"}}
	}
	tables, err := source.OptionalTables(ctx)
	if err != nil {
		return append(findings, fault.FindingOf(directoryCheck, err, ""))
	}
	return append(findings, tableFindings(tables)...)
}

// tableFindings makes one of all the tables that have the same obstacle.
func tableFindings(tables []ingest.OptionalTable) (findings []fault.Finding) {
	causeOf := func(t ingest.OptionalTable) string {
		if t.Obstacle == nil {
			return ""
		}
		return t.Obstacle.Cause
	}
	slices.SortStableFunc(tables, func(a, b ingest.OptionalTable) int { return strings.Compare(causeOf(a), causeOf(b)) })
	for len(tables) > 0 {
		cause := causeOf(tables[0])
		var names, holds, fixes []string
		for ; len(tables) > 0 && causeOf(tables[0]) == cause; tables = tables[1:] {
			names, holds = append(names, tables[0].Name), append(holds, tables[0].Holds)
			if cause != "" {
				fixes = append(fixes, tables[0].Obstacle.Remedy)
			}
		}
		finding := fault.Finding{Check: directoryCheck, Detail: strings.Join(names, ", ") + " can be read"}
		if cause != "" {
			finding.Verdict, finding.Fix = fault.Warning, strings.Join(slices.Compact(fixes), "\n")
			finding.Detail = fmt.Sprintf("%s: %s, so the archive misses %s", strings.Join(names, ", "), cause, strings.Join(holds, "; "))
		}
		findings = append(findings, finding)
	}
	return findings
}
