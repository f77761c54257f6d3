package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"wfarchive/internal/localtime"
)

// Time is a moment as an operator types it. Without a zone it is local.
type Time struct{ time.Time }

var (
	zonedLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00"}
	localLayouts = []string{"2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly}
)

// Set takes a date, a date with a time of day, or a duration back from now.
func (t *Time) Set(text string) error { return t.SetIn(text, time.Local) }

// SetIn is Set for someone in another zone than the machine's.
func (t *Time) SetIn(text string, zone *time.Location) error {
	spelt := strings.ReplaceAll(strings.ToUpper(text), "/", "-")
	for _, layout := range zonedLayouts {
		if parsed, err := time.ParseInLocation(layout, spelt, zone); err == nil {
			t.Time = parsed
			return nil
		}
	}
	for _, layout := range localLayouts {
		if reading, err := time.Parse(layout, spelt); err == nil {
			t.Time = localtime.First(reading, zone)
			return nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		t.Time = time.Now().Add(-ago)
		return nil
	}
	if ago := new(Period); ago.Set(text) == nil {
		t.Time = ago.Before(time.Now())
		return nil
	}
	return fmt.Errorf("%q is not a time: write 2026-03-01, 2026-03-01T14:30:00+08:00, or 12h, 7d, 6mo or 1y for that long ago", text)
}

func (t *Time) String() string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

// Type names the value in help.
func (*Time) Type() string { return "time" }

// Date is a Time that divides old messages from young ones, where minutes taken for months would do harm.
type Date struct{ Time }

var bareM = regexp.MustCompile(`(?i)^\s*(\d+) ?m\s*$`)

// Set takes what a Time does, but for a number of "m".
func (d *Date) Set(text string) error {
	if match := bareM.FindStringSubmatch(text); match != nil {
		return fmt.Errorf("%q could be months or minutes: write %smo for months, or a date", text, match[1])
	}
	return d.Time.Set(text)
}

// Type names the value in help.
func (*Date) Type() string { return "date" }

// Period is an age by the calendar. The zero value is none.
type Period struct {
	text                string
	months, days, hours int
}

var periodForm = regexp.MustCompile(`^(\d{1,4}) ?(?:(h)(?:ours?)?|(d)(?:ays?)?|(w)(?:eeks?)?|(mo)(?:nths?)?|(y)(?:ears?)?)$`)

// Set takes a number of hours, days, weeks, months or years.
func (p *Period) Set(text string) error {
	match := periodForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil || strings.Trim(match[1], "0") == "" {
		return fmt.Errorf("%q is not a period: write 180d, 26w, 6mo or 1y", text)
	}
	count, _ := strconv.Atoi(match[1])
	*p = map[string]Period{
		"h": {hours: count}, "d": {days: count}, "w": {days: 7 * count}, "mo": {months: count}, "y": {months: 12 * count},
	}[strings.Join(match[2:], "")]
	p.text = text
	return nil
}

// Before returns the time that lies the period before t, or zero if there is no period.
// As in MySQL, a month before March 31 is the end of February.
func (p *Period) Before(t time.Time) time.Time {
	if p.text == "" {
		return time.Time{}
	}
	then := t.AddDate(0, -p.months, 0)
	if then.Day() != t.Day() {
		then = then.AddDate(0, 0, -then.Day())
	}
	return then.AddDate(0, 0, -p.days).Add(-time.Duration(p.hours) * time.Hour)
}

func (p *Period) String() string { return p.text }

// Type names the value in help.
func (*Period) Type() string { return "period" }

// Window is a stretch of every day in local time. It may wrap midnight. Equal
// ends, as in the zero value, mean all day.
type Window struct{ start, end time.Duration }

// Set takes HH:MM-HH:MM.
func (w *Window) Set(text string) error {
	from, to, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "-")
	start, startErr := time.Parse("15:04", from)
	end, endErr := time.Parse("15:04", strings.Replace(to, "24:00", "00:00", 1))
	if startErr != nil || endErr != nil {
		return fmt.Errorf("%q is not a window: write it as 22:00-06:00", text)
	}
	w.start, w.end = timeOfDay(start), timeOfDay(end)
	return nil
}

func timeOfDay(t time.Time) time.Duration {
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}

// Contains reports whether t's time of day lies in the window.
func (w *Window) Contains(t time.Time) bool {
	now := timeOfDay(t)
	if w.start < w.end {
		return w.start <= now && now < w.end
	}
	return w.start <= now || now < w.end
}

func (w *Window) String() string {
	if w.start == w.end {
		return ""
	}
	return time.Time{}.Add(w.start).Format("15:04-") + time.Time{}.Add(w.end).Format("15:04")
}

// Type names the value in help.
func (*Window) Type() string { return "window" }

// Level is the least severity that is logged.
type Level struct{ zerolog.Level }

// Set takes a level's name.
func (l *Level) Set(text string) error {
	level, err := zerolog.ParseLevel(text)
	if err != nil || level < zerolog.DebugLevel || level > zerolog.ErrorLevel {
		return fmt.Errorf("%q is not a level: use debug, info, warn or error", text)
	}
	l.Level = level
	return nil
}

// Type names the value in help.
func (*Level) Type() string { return "level" }
