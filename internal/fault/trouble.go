package fault

import (
	"errors"
	"fmt"
	"regexp"
)

// Severity says how soon a trouble needs an operator.
type Severity string

const (
	// SeverityWarning is a trouble that has cost nothing yet.
	SeverityWarning Severity = "warning"
	// SeverityFailure means that archiving has stopped, or data is missing or damaged.
	SeverityFailure Severity = "failure"
)

// Part is the stage or server at fault.
type Part string

// The parts of the pipeline, in the order that a message passes them.
const (
	Source     Part = "source"
	Ingest     Part = "ingest"
	Stream     Part = "stream"
	Sink       Part = "sink"
	ClickHouse Part = "clickhouse"
)

// Values are the names and figures in a trouble's message, for saying it in another language.
type Values map[string]string

// Trouble is one reason why the archive is not well. Anyone may read it through
// the probes, so it never holds message text, keywords or user ids.
type Trouble struct {
	Code     Code     `json:"code"`
	Stage    Part     `json:"stage"`
	Severity Severity `json:"severity"`
	// Message and Remedy start in lower case and have no full stop, as errors do.
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	Values  Values `json:"values,omitempty"`
}

func (t Trouble) String() string { return t.Message + ": " + t.Remedy }

// Haltf builds a Halt with this code from a remedy and a formatted cause.
func (c Code) Haltf(remedy, cause string, args ...any) *Halt {
	return &Halt{Code: c, Cause: fmt.Sprintf(cause, args...), Remedy: remedy}
}

// HaltTrouble words the halt in err as a trouble of a stage, or returns nil if there is none.
func HaltTrouble(stage Part, err error) *Trouble {
	halt, ok := errors.AsType[*Halt](err)
	if !ok {
		return nil
	}
	code := halt.Code
	if code == "" {
		code = Halted
	}
	return &Trouble{
		Code: code, Stage: stage, Severity: SeverityFailure,
		Message: Public(fmt.Sprintf("%s is halted: %s", stage, halt.Cause)), Remedy: Public(halt.Remedy), Values: halt.Values,
	}
}

var credentials = regexp.MustCompile(`://\S*@`)

// Public makes an error's text fit for anyone: a driver may quote a URL with its password.
func Public(text string) string { return credentials.ReplaceAllString(text, "://") }
