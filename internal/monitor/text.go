package monitor

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
)

const unknown = "unknown"

// Text lays the snapshot out for a terminal.
func (s *Snapshot) Text() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }

	row("Lag", known(s.LagMillis, span))
	if len(s.Partitions) > 0 {
		row("Waiting", known(s.LagRecords, func(records int64) string { return number(records) + " records" }))
	}
	for _, stage := range s.Stages {
		state := string(stage.State)
		if stage.LagMillis != nil {
			state += ", lag " + span(*stage.LagMillis)
		}
		row(title(stage.Name), state)
	}
	for _, server := range s.Servers {
		row(title(server.Name), s.describe(server))
	}
	for _, d := range s.Disks {
		row("Disk", describeDisk(d))
	}
	row("Backfill", known(s.BackfillLeft, backfill))
	row("Dead letters", known(s.DeadLetters, func(count uint64) string { return strconv.FormatUint(count, 10) }))
	row("Last verify", s.lastVerify())

	if len(s.Partitions) > 0 {
		row()
		row("Partition", "End", "Archived", "Waiting", "Lag")
	}
	for _, p := range s.Partitions {
		row(strconv.Itoa(p.ID), number(p.End), known(p.Next, number), known(p.LagRecords, number), known(p.LagMillis, span))
	}
	if !s.Healthy() {
		row()
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	for _, trouble := range s.Details {
		fmt.Fprintf(&text, "! %s [%s %s]\n", strings.Join(strings.Fields(trouble.String()), " "), trouble.Severity, trouble.Code)
	}
	return text.String()
}

func (s *Snapshot) describe(server Server) string {
	if !server.Up {
		return "down"
	}
	for _, log := range s.Logs {
		if log.Name == server.Name {
			return fmt.Sprintf("up, keeps %s, headroom %s", span(log.RetentionMillis), known(log.HeadroomMillis, span))
		}
	}
	return "up"
}

func (s *Snapshot) lastVerify() string {
	switch v := s.Verify; {
	case v != nil && v.Rows == 0:
		return v.Finished.Local().Format(time.DateTime) + ", compared nothing"
	case v != nil:
		return fmt.Sprintf("%s, %d rows compared, %d differences left", v.Finished.Local().Format(time.DateTime), v.Rows, *s.OpenDifferences)
	case s.DeadLetters == nil:
		return unknown
	default:
		return "never"
	}
}

func known[T any](value *T, show func(T) string) string {
	if value == nil {
		return unknown
	}
	return show(*value)
}

func title(name string) string {
	if name == archiveServer {
		return "ClickHouse"
	}
	return strings.ToUpper(name[:1]) + name[1:]
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func backfill(left float64) string {
	if left == 0 {
		return "done"
	}
	return fmt.Sprintf("%.0f%% copied", math.Floor(100*(1-left)))
}

// span shows a length of time in its largest sensible unit.
func span(millis int64) string {
	length := time.Duration(millis) * time.Millisecond
	value, unit := length.Hours()/24, "days"
	switch size := length.Abs(); {
	case size < 2*time.Minute:
		value, unit = length.Seconds(), "s"
	case size < 2*time.Hour:
		value, unit = length.Minutes(), "min"
	case size < 48*time.Hour:
		value, unit = length.Hours(), "h"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + unit
}

func describeDisk(d disk.Outlook) string {
	text := fmt.Sprintf("%s free, reserve %s", archive.Gigabytes(d.Free), archive.Gigabytes(d.Reserve))
	if d.DaysLeft != nil {
		text += fmt.Sprintf(", %.0f days left", *d.DaysLeft)
	}
	if d.Server != "" {
		text += ", on " + d.Server
	}
	return text
}
