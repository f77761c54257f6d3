package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/verify"
)

// reporter shows progress on standard error: one line that is redrawn on a
// terminal, and a line now and then in a log.
type reporter struct {
	out, status io.Writer
	terminal    bool
	shown       time.Time
	// listed counts the differences printed; limit is 0 for all.
	listed, limit int
}

func newReporter(cmd *cobra.Command) *reporter {
	return &reporter{out: cmd.OutOrStdout(), status: cmd.ErrOrStderr(), terminal: isTerminal(cmd.ErrOrStderr()), shown: time.Now()}
}

func (r *reporter) hooks() app.Reporter {
	return app.Reporter{Status: r.showStatus, Note: r.note, Found: r.list}
}

func (r *reporter) showStatus(format string, args ...any) {
	gap, end := 5*time.Second, "\n"
	if r.terminal {
		gap, end = 100*time.Millisecond, ""
	}
	if time.Since(r.shown) >= gap {
		r.shown = time.Now()
		r.clear()
		fmt.Fprintf(r.status, format+end, args...)
	}
}

func (r *reporter) clear() {
	if r.terminal {
		fmt.Fprint(r.status, "\r\033[K")
	}
}

func (r *reporter) note(format string, args ...any) {
	r.clear()
	fmt.Fprintf(r.out, format+"\n", args...)
}

func (r *reporter) list(difference verify.Difference) {
	if r.listed++; r.limit == 0 || r.listed <= r.limit {
		r.note("%s", difference)
	} else if r.listed == r.limit+1 {
		r.note("Further differences are only counted; `wfarchive verify --list 0` lists all.")
	}
}
