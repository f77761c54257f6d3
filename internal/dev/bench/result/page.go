package result

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	openingMark = "<!-- results: written by `make bench-report` -->"
	closingMark = "<!-- end of results -->"
)

// Publish replaces the marked part of a Markdown page, and writes the chart beside it.
func Publish(runs []Run, page string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), openingMark)
	_, after, marked := strings.Cut(rest, closingMark)
	if !marked {
		return fmt.Errorf("%s needs the lines %s and %s, where the results go", page, openingMark, closingMark)
	}
	chart := strings.TrimSuffix(page, filepath.Ext(page)) + ".svg"
	if err := os.WriteFile(chart, []byte(Chart(runs)), 0o644); err != nil {
		return err
	}
	results := fmt.Sprintf("\n\n![Measured ratios and their targets](%s)\n\n%s", filepath.Base(chart), Markdown(runs))
	return os.WriteFile(page, []byte(before+openingMark+results+closingMark+after), 0o644)
}
