package graph

import (
	"reflect"

	"hyperdrone/rltools"
)

var (
	byKind = map[string]reflect.Type{}
	byType = map[reflect.Type]func(*Scope, rltools.Layer, []Value) Value{}
	guards = map[reflect.Type]guard{}
)

// Register makes a description known to Build, Encode and Decode. It is called during
// initialisation, and spares the public layer types any exported method but Kind.
func Register[T rltools.Layer](lower func(layer T, s *Scope, in []Value) Value) {
	var zero T
	byKind[zero.Kind()] = reflect.TypeFor[T]()
	byType[reflect.TypeFor[T]()] = func(s *Scope, layer rltools.Layer, in []Value) Value {
		return lower(layer.(T), s, in)
	}
}

type guard struct {
	check   func(rltools.Layer) error
	confirm func(rltools.Layer) rltools.Layer
}

// RegisterGuard is for a description in which a field left out in Go would be a silent mistake.
// Encode refuses what check does. JSON spells every setting out, so Decode passes its result through confirm.
func RegisterGuard[T rltools.Layer](check func(T) error, confirm func(T) T) {
	guards[reflect.TypeFor[T]()] = guard{
		func(layer rltools.Layer) error { return check(layer.(T)) },
		func(layer rltools.Layer) rltools.Layer { return confirm(layer.(T)) },
	}
}
