package fault

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChecksTellAProblemFromAnUnknown(t *testing.T) {
	failing := func(err error) func(context.Context) (Finding, error) {
		return func(context.Context) (Finding, error) { return Finding{Detail: "well"}, err }
	}
	problem := Haltf("turn it on", "it is off")
	require.Equal(t, []Finding{
		{"a", Passed, "well", ""}, {"b", Failed, "it is off", "turn it on"}, {"c", Warning, "it is off", "turn it on"},
		{"d", Unchecked, "no answer", ""}, {"e", Unchecked, "depends on the check of d", ""},
	}, RunChecks(t.Context(),
		Check{Name: "a", Run: failing(nil), Needed: true}, Check{Name: "b", Run: failing(problem)}, Check{Name: "c", Run: failing(problem), Advisory: true},
		Check{Name: "d", Run: failing(errors.New("no answer")), Needed: true}, Check{Name: "e", Run: failing(nil)}))
}
