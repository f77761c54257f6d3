package result

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var example = Run{Measure: "backlog", Command: "make bench", Scale: 1, Figures: []Figure{
	{Name: "Rows <in> & out", Unit: "rows/s", Ours: Series{123456, 90000, 150000}, Against: "a peer", Theirs: Series{20000, 30000, 10000}, AtLeast: 5},
	{Name: "Page", Unit: "ms", Ours: Series{10}, Against: "a peer", Theirs: Series{25}, Inverse: true, AtLeast: 3},
	{Name: "Delay", Unit: "ms", Ours: Series{390, 420}, AtMost: 400},
	{Name: "CPU", Unit: "s", Ours: Series{0.04567}},
}}

func TestTableJudgesTheMedianRatio(t *testing.T) {
	table := Markdown([]Run{example})
	require.Contains(t, table, "| 123,000 rows/s | a peer: 20,000 rows/s | 6.17× | 3 to 15× | ≥ 5× | met |")
	require.Contains(t, table, "| Page | 10 ms | a peer: 25 ms | 2.5× | one run | ≥ 3× | missed |")
	require.Contains(t, table, "| Delay | 405 ms |  |  | 390 to 420 ms | ≤ 400 ms | missed |")
	require.Contains(t, table, "| CPU | 0.0457 s |  |  | one run | backlog |")
}

func TestSmallRunsAreNotJudged(t *testing.T) {
	small := example
	small.Scale = 0.1
	require.NotContains(t, Markdown([]Run{small}), "| met |")
}

func TestPublishReplacesOnlyTheMarkedPart(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, example.Save(dir))
	runs, err := Load(dir)
	require.NoError(t, err)
	require.Equal(t, []Run{example}, runs)

	page := filepath.Join(dir, "page.md")
	require.NoError(t, os.WriteFile(page, []byte("before\n"+openingMark+"\nstale\n"+closingMark+"\nafter\n"), 0o600))
	require.NoError(t, Publish(runs, page))
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	require.Regexp(t, `(?s)^before\n.*\(page\.svg\).*6\.17×.*\nafter\n$`, string(text))
	require.NotContains(t, string(text), "stale")

	chart, err := os.ReadFile(filepath.Join(dir, "page.svg"))
	require.NoError(t, err)
	var drawn struct {
		Dots []struct{} `xml:"circle"`
	}
	require.NoError(t, xml.Unmarshal(chart, &drawn))
	require.Len(t, drawn.Dots, 2)

	require.NoError(t, os.WriteFile(page, []byte("unmarked"), 0o600))
	require.ErrorContains(t, Publish(runs, page), "needs the lines")
}
