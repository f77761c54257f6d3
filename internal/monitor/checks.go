package monitor

import (
	"context"

	"wfarchive/internal/archive"
	"wfarchive/internal/deletes"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
	"wfarchive/internal/ledger"
	"wfarchive/internal/media"
	"wfarchive/internal/seal"
)

// check is one reading of the archive. It returns nothing when all is well, and
// an error only if it could not tell, which is a trouble too. It runs for each
// snapshot, up to once a second, so it reads little and writes nothing: leave
// slow work to a job, and read what that stored.
type check struct {
	// subject completes "cannot check ...".
	subject string
	find    func(context.Context, *archive.Archive) ([]fault.Trouble, error)
}

// checks is where a new reading adds its troubles. They then show in the
// probes, status, doctor, metrics and the console.
var checks = []check{
	{"for damage", disk.DamageTroubles},
	{"the source's deletes", deletes.Troubles},
	{"the seals' findings", seal.Troubles},
	{"the imports", ledger.ImportTroubles},
	{"the files", media.Troubles},
}

func (c check) troubles(found answer[[]fault.Trouble]) []fault.Trouble {
	if found.ok {
		return found.value
	}
	cause := fault.Public(found.err.Error())
	return []fault.Trouble{{
		Code: fault.CheckFailed, Stage: fault.ClickHouse, Severity: fault.SeverityWarning,
		Message: "cannot check " + c.subject + " (" + cause + ")", Remedy: "run `wfarchive doctor`, which names any missing grant",
		Values: fault.Values{"subject": c.subject, "error": cause},
	}}
}
