package graph

import (
	"slices"
	"strings"

	"hyperdrone/rltools"
)

// freeze marks the parameters below a path as frozen.
type freeze struct {
	path string
	// found says for each name whether a parameter has it. Without names, all are covered.
	found map[string]bool
}

// LowerFrozen adds an inner layer whose parameters of the given names, or else all, are Frozen.
func (s *Scope) LowerFrozen(names []string, layer rltools.Layer, in ...Value) []Value {
	f := &freeze{path: s.path, found: map[string]bool{}}
	for _, name := range names {
		f.found[name] = false
	}
	s.freezes = append(slices.Clip(s.freezes), f)
	out := s.LowerAll("", layer, in...)
	for _, name := range names {
		if !f.found[name] {
			s.Fail(rltools.ErrArgument, "its layer has no parameter %q; name them as in a model of that layer alone", name)
		}
	}
	return out
}

// frozen reports whether a parameter that is being declared is covered.
func (s *Scope) frozen(name string) (covered bool) {
	for _, f := range s.freezes {
		relative := Join(strings.TrimPrefix(s.path[len(f.path):], "."), name)
		_, named := f.found[relative]
		if named {
			f.found[relative] = true
		}
		covered = covered || named || len(f.found) == 0
	}
	return covered
}
