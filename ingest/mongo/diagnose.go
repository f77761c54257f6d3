package mongo

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/fault"
)

// shortWindow is the oplog window that an outage over one night would outlast.
const shortWindow = 24 * time.Hour

// Diagnose checks the replica set, the user's privileges, the oplog and the indexes.
func (s *Source) Diagnose(ctx context.Context) []fault.Finding {
	return fault.RunChecks(ctx,
		fault.Check{Name: "replica set", Run: s.checkReplicaSet, Needed: true},
		fault.Check{Name: "privileges", Run: s.checkPrivileges, Needed: true},
		fault.Check{Name: "collections", Run: s.checkCollections, Needed: true},
		fault.Check{Name: "oplog window", Run: s.checkOplog, Needed: true},
		fault.Check{Name: "timeline indexes", Run: s.checkIndexes})
}

func (s *Source) checkReplicaSet(ctx context.Context) (fault.Finding, error) {
	end, err := s.end(ctx)
	switch {
	case end.Set == "":
		return fault.Finding{Detail: "a sharded cluster"}, err
	case end.SetID == "":
		return fault.Finding{
			Verdict: fault.Warning,
			Detail:  "the user may not read the id of " + end.Set + ", so a copy of the database in another set of that name is noticed only while the oplog holds the last change read",
			Fix:     `db.grantRolesToUser("USER", [{role: "clusterMonitor", db: "admin"}])`,
		}, err
	}
	return fault.Finding{Detail: end.Set + " has a primary"}, err
}

func (s *Source) checkPrivileges(ctx context.Context) (fault.Finding, error) {
	head, err := s.Head(ctx)
	if err == nil {
		_, err = s.checkedPosition(ctx, head)
	}
	return fault.Finding{Detail: "the user may read and watch " + s.db.Name()}, err
}

func (s *Source) checkCollections(ctx context.Context) (fault.Finding, error) {
	all, err := s.collections(ctx, nil)
	if len(all) == 0 {
		return fault.Finding{
			Verdict: fault.Warning,
			Detail:  "the database " + s.db.Name() + " has no message collections yet",
			Fix:     "check that the source URL's path names the database that Wildfire writes to",
		}, err
	}
	return fault.Finding{Detail: fmt.Sprintf("%d message collections in %s", len(all), s.db.Name())}, err
}

func (s *Source) checkOplog(ctx context.Context) (fault.Finding, error) {
	window, err := s.LogRetention(ctx)
	finding := fault.Finding{Detail: "the oplog reaches back " + window.Round(time.Second).String()}
	switch {
	case window == 0:
		finding.Detail = "the oplog has dropped nothing yet"
	case window < shortWindow:
		finding.Verdict = fault.Warning
		finding.Detail += ", and a longer outage of ingest needs a repair"
		finding.Fix = "run on each member: db.adminCommand({replSetResizeOplog: 1, minRetentionHours: 72})"
	}
	return finding, err
}

func (s *Source) checkIndexes(ctx context.Context) (fault.Finding, error) {
	rows, err := s.unindexedRows(ctx)
	if rows == 0 {
		return fault.Finding{Detail: "no timeline row lacks an index on _mid"}, err
	}
	finding := fault.Finding{
		Verdict: fault.Warning,
		Detail:  fmt.Sprintf("%d timeline rows have no index on _mid; copying and verifying are slow, and refuse above %d", rows, s.unindexedLimit),
		Fix:     s.indexCommand(),
	}
	if rows > s.unindexedLimit {
		finding.Verdict = fault.Failed
	}
	return finding, err
}
