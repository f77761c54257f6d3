package result

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	chartWidth, plotLeft, plotWidth = 900, 420, 400
	chartTop, rowHeight             = 56, 38
)

var verdictColours = map[string]string{met: "#1a7f37", missed: "#cf222e"}

// Chart draws every ratio that has a target, on a logarithmic scale, as SVG.
func Chart(runs []Run) string {
	type entry struct {
		Figure
		verdict string
	}
	var entries []entry
	lowest, highest := 0.1, 10.0
	for _, run := range runs {
		for _, f := range run.Figures {
			if f.Against != "" && f.target() != 0 {
				entries = append(entries, entry{f, run.verdict(f)})
				lowest, highest = min(lowest, slices.Min(f.Score())), max(highest, slices.Max(f.Score()))
			}
		}
	}
	first, last := math.Floor(math.Log10(lowest)), math.Ceil(math.Log10(highest))
	x := func(ratio float64) float64 { return plotLeft + plotWidth*(math.Log10(ratio)-first)/(last-first) }
	bottom := chartTop + rowHeight*len(entries)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" role="img">`, chartWidth, bottom+16)
	draw(`<title>Measured ratios and their targets</title><rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="12" y="22">Ratios within one run. Dot: median. Band: spread. Black mark: target.</text>`)
	for power := first; power <= last; power++ {
		ratio := math.Pow(10, power)
		draw(`<path d="M%.1f %dV%d" stroke="#d0d7de"/>`, x(ratio), chartTop, bottom)
		draw(`<text x="%.1f" y="%d" text-anchor="middle" fill="#57606a">%s×</text>`, x(ratio), chartTop-8, number(ratio))
	}
	for i, e := range entries {
		y, score := chartTop+rowHeight*i+rowHeight/2, e.Score()
		colour, judged := verdictColours[e.verdict]
		if !judged {
			colour = "#57606a"
		}
		draw(`<text x="12" y="%d">%s</text>`, y-2, html.EscapeString(e.Name))
		draw(`<text x="12" y="%d" font-size="11" fill="#57606a">against %s; target %s: %s</text>`,
			y+12, html.EscapeString(e.Against), e.targetText(), e.verdict)
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="8" opacity=".35"/>`, x(slices.Min(score)), y, x(slices.Max(score)), colour)
		draw(`<path d="M%.1f %dv20" stroke="#000" stroke-width="2"/>`, x(e.target()), y-10)
		draw(`<circle cx="%.1f" cy="%d" r="5" fill="%s"/>`, x(score.Median()), y, colour)
		draw(`<text x="%d" y="%d" text-anchor="end" fill="%s">%s</text>`, chartWidth-12, y+4, colour, e.scored(score.Median()))
	}
	draw(`</svg>`)
	return svg.String()
}
