package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// maxProblems keeps a message readable when nothing fits.
const maxProblems = 8

// CheckTensors reports the ways in which tensors are not exactly the given parameters.
func CheckTensors(parameters []Parameter, tensors map[string]rltools.Tensor) error {
	var problems []string
	unexpected := maps.Clone(tensors)
	for _, p := range parameters {
		t, ok := tensors[p.Name]
		delete(unexpected, p.Name)
		if !ok {
			problems = append(problems, fmt.Sprintf("parameter %q is missing", p.Name))
		} else if !slices.Equal(t.Shape(), p.Shape) {
			problems = append(problems, fmt.Sprintf("parameter %q: expected shape %s, got %s", p.Name, Format(p.Shape), Format(t.Shape())))
		} else if place := backend.PlaceOf(t); place != backend.OnHost {
			problems = append(problems, fmt.Sprintf("parameter %q: expected host memory, got a tensor on %s", p.Name, place))
		} else if err := CheckLength(t); err != nil {
			problems = append(problems, fmt.Sprintf("parameter %q: %v", p.Name, err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unexpected)) {
		problems = append(problems, fmt.Sprintf("the model has no parameter %q", name))
	}
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", len(problems)-maxProblems))
	}
	if problems != nil {
		return fault.New(rltools.ErrShape, "%s", strings.Join(problems, "; "))
	}
	return nil
}
