package relay

import (
	"context"
	"fmt"
	"time"

	"wfarchive/internal/fault"
)

// carrierLull is longer than any carrier that works should leave files lying.
const carrierLull = 15 * time.Minute

// Diagnose describes each half that the folder holds, and changes nothing.
func (s *Stream) Diagnose(ctx context.Context) (findings []fault.Finding) {
	add := func(check string, found []fault.Finding, err error) {
		if err != nil {
			found = append(found, fault.Finding{Verdict: fault.Failed, Detail: err.Error(), Fix: "check the folder in WFARCHIVE_STREAM_URL, and its permissions"})
		}
		for _, finding := range found {
			finding.Check = check
			findings = append(findings, finding)
		}
	}
	if err := s.Prepare(ctx); err != nil {
		add("Relay", nil, err)
		return findings
	}
	if s.out.present() {
		found, err := s.diagnoseOutbox()
		add("Outbox", found, err)
	}
	if s.in.present() {
		found, err := s.diagnoseInbox()
		add("Inbox", found, err)
	}
	if len(findings) == 0 {
		add("Relay", []fault.Finding{{Detail: s.dir + " is not in use yet; ingest makes an outbox in it, and the sink an inbox"}}, nil)
	}
	return findings
}

func (s *Stream) diagnoseOutbox() ([]fault.Finding, error) {
	kept, err := s.out.index()
	if err != nil {
		return nil, err
	}
	ready, err := list(s.out.at(readyDir))
	if err != nil {
		return nil, err
	}
	findings := []fault.Finding{
		{Detail: fmt.Sprintf("stream %s writes file %d next", kept.id, kept.filed)},
		{Detail: fmt.Sprintf("keeps copies for %d days: %s", s.retention/day, orNone(between(kept.start, kept.filed)))},
	}
	carrier := fault.Finding{Detail: "waiting for the carrier: " + orNone(numbersOf(ready))}
	// A file that was sent again is old by nature, so only the latest run counts.
	if run := numbersOf(ofStream(ready, kept.id)).from(kept.filed - 1); len(run) > 0 {
		if _, p, err := kept.find(run[0].First); err == nil && p != nil && time.Since(p.written) > carrierLull {
			carrier.Verdict, carrier.Fix = fault.Warning, "check that the carrier runs, and removes what it has sent from "+s.out.at(readyDir)
		}
	}
	return append(findings, carrier), nil
}

func (s *Stream) diagnoseInbox() ([]fault.Finding, error) {
	state, err := s.in.state()
	if err != nil {
		return nil, err
	}
	if state.Stream == "" {
		return []fault.Finding{{Verdict: fault.Warning, Detail: "the sink has taken no file yet",
			Fix: "start the sink, and have a carrier move files from the outbox's ready folder to " + s.in.at(readyDir)}}, nil
	}
	found, err := s.in.index()
	if err != nil {
		return nil, err
	}
	waiting, err := list(s.in.waiting()...)
	if err != nil {
		return nil, err
	}
	findings := []fault.Finding{
		{Detail: fmt.Sprintf("stream %s needs file %d next", state.Stream, state.Next)},
		{Detail: fmt.Sprintf("keeps completed files for %d days: %s", s.retention/day, orNone(between(state.Start, state.Filed)))},
		{Detail: "waiting for the sink: " + orNone(numbersOf(ofStream(waiting, state.Stream)))},
	}
	fail := func(halt *fault.Halt) {
		findings = append(findings, fault.Finding{Verdict: fault.Failed, Detail: halt.Cause, Fix: halt.Remedy})
	}
	missing, damaged, err := s.in.lacking(found, state.Next)
	if err != nil {
		return findings, err
	}
	if len(missing) > 0 {
		fail(missingHalt(state.Stream, missing, damaged))
	}
	strangers, err := s.in.strangers(state, s.in.at(delayedDir))
	if len(strangers) > 0 {
		fail(s.in.strangerHalt(state.Stream, strangers))
	}
	return findings, err
}

func orNone(numbers Numbers) string {
	switch {
	case len(numbers) == 0:
		return "none"
	case len(numbers) > maxSpansNamed:
		return numbers[:maxSpansNamed].String() + " and more"
	}
	return numbers.String()
}
