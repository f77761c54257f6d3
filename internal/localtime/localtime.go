// Package localtime reads and writes times as the clocks of a zone show them.
package localtime

import (
	"os"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zones of its own.

	"wfarchive/internal/fault"
)

// Zone takes an IANA name. The empty name is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(strings.TrimSpace(name))
	if err != nil {
		return nil, fault.Refusef("the time zone must be a name such as Asia/Shanghai, in just that letter case")
	}
	return zone, nil
}

// MachineZone returns a name that Zone takes for this machine's zone: its IANA name, or "Local" if none is known.
func MachineZone() string {
	name := time.Local.String()
	if name == "Local" {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, inDatabase, isPath := strings.Cut(name, "zoneinfo/"); isPath {
		name = inDatabase
	}
	// A file that is mounted over the link's target keeps the name of another zone.
	if zone, err := Zone(name); name == "" || err != nil || offsetOf(time.Now().In(zone)) != offsetOf(time.Now()) {
		return "Local"
	}
	return name
}

// First returns the first moment at which a zone's clocks show a reading, given as a time in UTC, or have passed it.
// Where clocks skip or repeat the reading, time.Date may give another, even of the day before.
func First(reading time.Time, zone *time.Location) time.Time {
	for from := reading.Add(-24 * time.Hour).In(zone); ; {
		_, offset := from.Zone()
		_, until := from.ZoneBounds()
		at := reading.Add(-time.Duration(offset) * time.Second).In(zone)
		switch {
		case at.Before(from):
			return from
		case at.Before(until) || !until.After(from):
			return at
		}
		from = until
	}
}

// Stamp gives a time with its offset, which tells apart the two passes of a repeated hour.
func Stamp(t time.Time) string { return t.Format(time.DateTime) + " " + offsetOf(t) }

// ZoneAt names the zone of a time, as "Asia/Shanghai (UTC+08:00)".
func ZoneAt(t time.Time) string {
	name, offset := t.Location().String(), offsetOf(t)
	if name == "Local" || name == offset {
		return offset
	}
	return name + " (" + offset + ")"
}

func offsetOf(t time.Time) string { return "UTC" + strings.TrimSuffix(t.Format("Z07:00"), "Z") }
