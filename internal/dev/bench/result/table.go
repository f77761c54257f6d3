package result

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var english = message.NewPrinter(language.English)

// number keeps three significant digits.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if math.Abs(rounded) >= 1000 {
		return english.Sprintf("%.0f", rounded)
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func (f Figure) amount(value float64) string { return number(value) + " " + f.Unit }

func (f Figure) scored(value float64) string {
	if f.Against == "" {
		return f.amount(value)
	}
	return number(value) + "×"
}

func (f Figure) spread() string {
	score := f.Score()
	if len(score) == 1 {
		return "one run"
	}
	return number(slices.Min(score)) + " to " + f.scored(slices.Max(score))
}

func (f Figure) targetText() string {
	switch {
	case f.AtLeast != 0:
		return "≥ " + f.scored(f.AtLeast)
	case f.AtMost != 0:
		return "≤ " + f.scored(f.AtMost)
	}
	return ""
}

// Markdown renders the figures that have a target, then the others, then how each was run.
func Markdown(runs []Run) string {
	targets := [][]string{{"Measure", "Result", "Against", "Ratio", "Spread", "Target", "Verdict", "Run"}}
	others := [][]string{{"Measure", "Result", "Against", "Ratio", "Spread", "Run"}}
	provenance := [][]string{{"Run", "Command", "Checked by", "Hardware", "Commit"}}
	for _, run := range runs {
		for _, f := range run.Figures {
			row := []string{f.Name, f.amount(f.Ours.Median()), "", "", f.spread()}
			if f.Against != "" {
				row[2], row[3] = f.Against+": "+f.amount(f.Theirs.Median()), f.scored(f.Score().Median())
			}
			if f.target() == 0 {
				others = append(others, append(row, run.Measure))
			} else {
				targets = append(targets, append(row, f.targetText(), run.verdict(f), run.Measure))
			}
		}
		provenance = append(provenance, []string{run.Measure, "`" + run.Command + "`", run.Check, run.Hardware, run.Commit})
	}
	return table("Targets", targets) + table("Other figures", others) + table("Runs", provenance)
}

func table(title string, rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "### %s\n\n", title)
	for i, row := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "%s|\n", strings.Repeat("|---", len(row)))
		}
	}
	return text.String() + "\n"
}
