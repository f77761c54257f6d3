// Package result holds what benchmarks measured, and renders it as a table and a chart.
package result

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Run is one measure's figures, with all that is needed to repeat it.
type Run struct {
	Measure string `json:"measure"`
	// Order is the measure's place in the report.
	Order    int       `json:"order"`
	Command  string    `json:"command"`
	Hardware string    `json:"hardware"`
	Commit   string    `json:"commit"`
	At       time.Time `json:"at"`
	Scale    float64   `json:"scale"`
	// Check says how the timed work was shown to be right.
	Check   string   `json:"check"`
	Figures []Figure `json:"figures"`
}

// Figure is one quantity, alone or beside another measured in the same run.
type Figure struct {
	Name string `json:"name"`
	Unit string `json:"unit"`
	Ours Series `json:"ours"`

	Against string `json:"against,omitempty"`
	// Theirs has one value for each of Ours.
	Theirs Series `json:"theirs,omitempty"`
	// Inverse divides theirs by ours, for "times faster" and "times smaller".
	Inverse bool `json:"inverse,omitempty"`

	// The target applies to the median Score.
	AtLeast float64 `json:"atLeast,omitempty"`
	AtMost  float64 `json:"atMost,omitempty"`
}

// Score is each repeat's ratio, or its value if the figure stands alone.
func (f Figure) Score() Series {
	if f.Against == "" {
		return f.Ours
	}
	ratios := make(Series, len(f.Ours))
	for i := range ratios {
		if ratios[i] = f.Ours[i] / f.Theirs[i]; f.Inverse {
			ratios[i] = 1 / ratios[i]
		}
	}
	return ratios
}

func (f Figure) target() float64 { return cmp.Or(f.AtLeast, f.AtMost) }

// verdict judges only runs of full size.
func (r Run) verdict(f Figure) string {
	score := f.Score().Median()
	switch {
	case f.target() == 0:
		return ""
	case r.Scale < 1:
		return "not judged"
	case score >= f.AtLeast && score <= cmp.Or(f.AtMost, score):
		return met
	}
	return missed
}

const (
	met    = "met"
	missed = "missed"
)

// Series is the values of repeats, or of single requests.
type Series []float64

// Quantile interpolates between the two nearest values.
func (s Series) Quantile(q float64) float64 {
	sorted, place := slices.Sorted(slices.Values(s)), q*float64(len(s)-1)
	below := int(place)
	above := min(below+1, len(s)-1)
	return sorted[below] + (sorted[above]-sorted[below])*(place-float64(below))
}

// Median is the middle value.
func (s Series) Median() float64 { return s.Quantile(0.5) }

// Save replaces the measure's file in dir.
func (r Run) Save(dir string) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, r.Measure+".json"), append(encoded, '\n'), 0o644)
}

// Load reads every run in dir.
func Load(dir string) ([]Run, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no results: run `make bench` first", dir)
	}
	runs := make([]Run, len(paths))
	for i, path := range paths {
		encoded, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(encoded, &runs[i]); err != nil {
			return nil, fmt.Errorf("%s is damaged (%w): run that measure again", path, err)
		}
		for _, f := range runs[i].Figures {
			if len(f.Ours) == 0 || f.Against != "" && len(f.Theirs) != len(f.Ours) {
				return nil, fmt.Errorf("%s lacks values for %q: run that measure again", path, f.Name)
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return cmp.Compare(a.Order, b.Order) })
	return runs, nil
}
