package graph

import (
	"reflect"
	"slices"

	"hyperdrone/rltools"
)

// known is what a build has seen so far.
type known struct {
	// parameters gives each name's index in Graph.Parameters.
	parameters map[string]int
	shares     map[string]share
	dropped    []Value
}

// share is the first use of a key.
type share struct {
	layer         rltools.Layer
	prefix, label string
}

// LowerShared adds an inner layer with the parameters of the first one that had this key.
func (s *Scope) LowerShared(key string, layer rltools.Layer, in ...Value) []Value {
	switch first, ok := s.known.shares[key]; {
	case !ok:
		s.known.shares[key] = share{layer, s.prefix, s.describe()}
	case reflect.DeepEqual(layer, first.layer):
		s.prefix = first.prefix
	default:
		s.Fail(rltools.ErrArgument, "%s has the same key, %q, but a different layer; they must be equal in every setting", first.label, key)
	}
	return s.LowerAll("", layer, in...)
}

// reuse gives the next node an existing parameter, instead of p.
func (s *Scope) reuse(first *Parameter, p Parameter) {
	if !slices.Equal(p.Shape, first.Shape) {
		s.Fail(rltools.ErrShape, "it shares %q, which is %s, but its input needs %s", p.Name, Format(first.Shape), Format(p.Shape))
	}
	if p.Frozen != first.Frozen {
		s.Fail(rltools.ErrArgument, "it shares %q, which is frozen in only some of its uses; put Frozen inside Shared", p.Name)
	}
	for _, tag := range p.Tags {
		if !slices.Contains(first.Tags, tag) {
			first.Tags = append(slices.Clip(first.Tags), tag)
		}
	}
	if len(first.Tags) > MaxTags {
		s.Fail(rltools.ErrArgument, "it shares %q, whose uses have more than %d tags", p.Name, MaxTags)
	}
	s.parameters = append(s.parameters, *first)
}
