// Package progress carries news of long work to whoever started it: a terminal, the API or the console.
package progress

import "fmt"

// Event is one piece of news.
type Event struct {
	// Step names what is being done or noted, for a program or for another language. Text says it in English.
	Step string `json:"step"`
	Text string `json:"text"`
	// Total is 0 if the step is not counted.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
	// Note marks a line to keep. Any other event replaces the one before.
	Note bool `json:"note,omitempty"`
}

// Func hears events, often, and one at a time.
type Func func(Event)

// Count reports how far a step has come.
func (f Func) Count(step string, done, total int64, format string, args ...any) {
	f(Event{Step: step, Text: fmt.Sprintf(format, args...), Done: done, Total: total})
}

// Step reports one that is not counted.
func (f Func) Step(step, format string, args ...any) { f.Count(step, 0, 0, format, args...) }

// Note reports a line to keep.
func (f Func) Note(step, format string, args ...any) {
	f(Event{Step: step, Text: fmt.Sprintf(format, args...), Note: true})
}

// Lines reports each line that it is given as one step.
func (f Func) Lines(step string) func(format string, args ...any) {
	return func(format string, args ...any) { f.Step(step, format, args...) }
}
