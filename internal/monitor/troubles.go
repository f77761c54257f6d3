package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/verify"
	"wfarchive/schema"
)

// maxLag is how far behind its source a healthy archive may be.
const maxLag = 5 * time.Minute

// troubles is the one definition of health. Failures come first.
func (r *readings) troubles(s *Snapshot) []fault.Trouble {
	troubles := slices.Concat(s.stageTroubles(), s.serverTroubles(), s.logTroubles(), s.lagTroubles(), s.deadLetterTroubles(), verifyTroubles(r.archive.value.verify))
	// An outage of ClickHouse fails every job and check, and is one trouble.
	if r.archive.ok {
		troubles = append(troubles, r.jobTroubles()...)
		troubles = append(troubles, r.diskTroubles()...)
		troubles = append(troubles, s.Backups.Troubles(r.at)...)
		for i, c := range checks {
			troubles = append(troubles, c.troubles(r.checked[i])...)
		}
	}
	slices.SortStableFunc(troubles, func(a, b fault.Trouble) int { return cmp.Compare(rank(a), rank(b)) })
	return troubles
}

func rank(t fault.Trouble) int {
	if t.Severity == fault.SeverityFailure {
		return 0
	}
	return 1
}

// jobTroubles leaves out the halts on the board, which count as their stage's state.
func (r *readings) jobTroubles() []fault.Trouble {
	return slices.DeleteFunc(r.board.Merge(r.archive.value.posted), func(t fault.Trouble) bool { return t.Values["job"] == "" })
}

func (s *Snapshot) stageTroubles() (troubles []fault.Trouble) {
	for _, status := range s.Stages {
		part := fault.Part(status.Name)
		switch {
		case status.State == stage.Halted:
			troubles = append(troubles, *status.halt)
		case status.State == stage.Retrying:
			troubles = append(troubles, fault.Trouble{
				Code: fault.StageRetrying, Stage: part, Severity: fault.SeverityWarning,
				Message: status.Name + " is retrying: " + status.Reason, Remedy: "it goes on by itself; if this lasts, run `wfarchive doctor` on its host",
				Values: fault.Values{"error": status.Reason},
			})
		case status.State == stage.Stopped:
			troubles = append(troubles, fault.Trouble{
				Code: fault.StageStopped, Stage: part, Severity: fault.SeverityWarning,
				Message: status.Name + " is stopped", Remedy: "start it again",
			})
		case status.State == Stalled && status.LagMillis == nil:
			troubles = append(troubles, fault.Trouble{
				Code: fault.NoSink, Stage: part, Severity: fault.SeverityWarning,
				Message: "records are waiting, and no sink has archived any yet", Remedy: "start `wfarchive sink`",
			})
		}
	}
	return troubles
}

func (s *Snapshot) serverTroubles() (troubles []fault.Trouble) {
	for _, server := range s.Servers {
		if !server.Up {
			troubles = append(troubles, fault.Trouble{
				Code: fault.ServerDown, Stage: fault.Part(server.Name), Severity: fault.SeverityFailure,
				Message: server.Name + " is down: " + server.Reason, Remedy: "start it, or run `wfarchive doctor` to check its URL",
				Values: fault.Values{"error": server.Reason},
			})
		}
	}
	return troubles
}

// logTroubles speaks up once unread changes have used half of a log's retention.
func (s *Snapshot) logTroubles() (troubles []fault.Trouble) {
	for _, log := range s.Logs {
		if log.HeadroomMillis == nil || *log.HeadroomMillis >= log.RetentionMillis/2 {
			continue
		}
		reader := fault.Ingest
		if log.Name == streamServer {
			reader = fault.Sink
		}
		left := max(*log.HeadroomMillis, 0)
		troubles = append(troubles, fault.Trouble{
			Code: fault.LogHeadroom, Stage: reader, Severity: fault.SeverityWarning,
			Message: fmt.Sprintf("in %s, the %s may drop changes that %s has not read", span(left), log.Name, reader),
			Remedy:  fmt.Sprintf("get %s going, or have the %s keep its log longer than %s", reader, log.Name, span(log.RetentionMillis)),
			Values:  fault.Values{"log": log.Name, "headroomMs": number(left), "retentionMs": number(log.RetentionMillis)},
		})
	}
	return troubles
}

// lagTroubles blames ingest if it is that far behind itself, and otherwise the sink.
func (s *Snapshot) lagTroubles() []fault.Trouble {
	lag := s.SyncLag()
	if lag == nil || *lag < maxLag.Milliseconds() {
		return nil
	}
	slow := fault.Sink
	if s.LagRecords != nil && *s.LagRecords == 0 {
		slow = fault.Ingest
	}
	for _, status := range s.Stages {
		if status.Name == ingestStage && status.LagMillis != nil && *status.LagMillis >= maxLag.Milliseconds() {
			slow = fault.Ingest
		}
	}
	return []fault.Trouble{{
		Code: fault.Lagging, Stage: slow, Severity: fault.SeverityWarning,
		Message: "the archive is more than " + span(maxLag.Milliseconds()) + " behind its source",
		Remedy:  fmt.Sprintf("check that %s is running; if it is, it is catching up", slow),
		Values:  fault.Values{"lagMs": number(*lag)},
	}}
}

func (s *Snapshot) deadLetterTroubles() (troubles []fault.Trouble) {
	if s.DeadLetters != nil && *s.DeadLetters > 0 {
		count := strconv.FormatUint(*s.DeadLetters, 10)
		troubles = append(troubles, fault.Trouble{
			Code: fault.DeadLetters, Stage: fault.Sink, Severity: fault.SeverityWarning,
			Message: count + " records could not be stored", Remedy: "see `wfarchive dlq list`, then retry or drop them",
			Values: fault.Values{"count": count},
		})
	}
	return troubles
}

func verifyTroubles(record verify.Record) (troubles []fault.Trouble) {
	repairable, lost := record.Open(schema.AllMids)
	if repairable.Count > 0 {
		trouble := differenceTrouble(fault.VerifyDifferences, repairable, "verify found %d rows missing or different%s")
		trouble.Remedy = fault.RepairCommand
		if from := trouble.Values["from"]; from != "" {
			trouble.Remedy = fmt.Sprintf("run `wfarchive verify --repair --from %s --to %s`", from, trouble.Values["to"])
		}
		troubles = append(troubles, trouble)
	}
	if lost.Count > 0 {
		trouble := differenceTrouble(fault.RowsLost, lost, "up to %d rows that verify found missing or different%s have since left the source")
		trouble.Remedy = verify.LossRemedy
		troubles = append(troubles, trouble)
	}
	return troubles
}

// differenceTrouble fills a message with the count and, if they are known, the dates.
func differenceTrouble(code fault.Code, tally verify.Tally, message string) fault.Trouble {
	values, dates := fault.Values{"count": number(tally.Count)}, ""
	if tally.Mids.From > 0 {
		values["from"] = schema.MidTime(tally.Mids.From).Format(time.RFC3339)
		values["to"] = schema.MidTime(tally.Mids.To).Add(time.Second).Format(time.RFC3339)
		dates = fmt.Sprintf(" (sent from %s to %s)", values["from"], values["to"])
	}
	return fault.Trouble{Code: code, Stage: fault.ClickHouse, Severity: fault.SeverityFailure, Message: fmt.Sprintf(message, tally.Count, dates), Values: values}
}

func (r *readings) diskTroubles() (troubles []fault.Trouble) {
	if r.disks.err != nil {
		return check{subject: "the free disk space"}.troubles(answer[[]fault.Trouble]{err: r.disks.err})
	}
	for _, outlook := range r.disks.value {
		if trouble := outlook.Trouble(); trouble != nil {
			troubles = append(troubles, *trouble)
		}
	}
	return troubles
}
