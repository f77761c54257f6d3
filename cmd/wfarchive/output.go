package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"wfarchive/internal/progress"
)

// output is a running command, with the ways in which it prints. Progress goes to standard
// error: one line that is redrawn on a terminal, and a line now and then in a log.
type output struct {
	*cobra.Command
	// notes is standard output, unless the command keeps that for a script.
	notes    io.Writer
	terminal bool
	shown    time.Time
	// drawn is set while a line of progress is on the terminal.
	drawn bool
}

// report is a progress.Func.
func (o *output) report(event progress.Event) {
	interval, end := 5*time.Second, "\n"
	if o.terminal {
		interval, end = 100*time.Millisecond, ""
	}
	if event.Note {
		o.note("%s", event.Text)
	} else if time.Since(o.shown) >= interval {
		o.clear()
		o.PrintErr(event.Text, end)
		o.shown, o.drawn = time.Now(), o.terminal
	}
}

func (o *output) clear() {
	if o.drawn {
		o.PrintErr("\r\033[K")
		o.drawn = false
	}
}

func (o *output) note(format string, args ...any) {
	o.clear()
	fmt.Fprintf(o.notes, format+"\n", args...)
}

// print writes a value as a line of JSON if the command has --json set, and otherwise its text.
func (o *output) print(value any, text func() string) error {
	if asJSON, _ := o.Flags().GetBool("json"); asJSON {
		return json.NewEncoder(o.OutOrStdout()).Encode(value)
	}
	_, err := io.WriteString(o.OutOrStdout(), text())
	return err
}

// table says how a list is shown. Its cells end at tabs.
type table[T any] struct {
	head, empty string
	padding     int
	row         func(T) string
}

func (t table[T]) print(o *output, items []T) error {
	return o.print(items, func() string {
		if len(items) == 0 {
			return t.empty + "\n"
		}
		var text strings.Builder
		cells := tabwriter.NewWriter(&text, 0, 0, cmp.Or(t.padding, 2), ' ', 0)
		fmt.Fprintln(cells, t.head)
		for _, item := range items {
			fmt.Fprintln(cells, t.row(item))
		}
		_ = cells.Flush() // A strings.Builder cannot fail.
		return text.String()
	})
}

// isTerminal reports whether a person is likely to read w as it is written.
func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

// newLogger writes JSON lines, or plain text to a terminal. Packages find the
// logger in their context.
func newLogger(w io.Writer, level zerolog.Level) zerolog.Logger {
	if isTerminal(w) {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(w).Level(level).With().Timestamp().Logger()
}
