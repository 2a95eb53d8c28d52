package graph

import (
	"reflect"

	"hyperdrone/rltools"
)

var (
	byKind = map[string]reflect.Type{}
	byType = map[reflect.Type]func(*Scope, rltools.Layer, []Value) Value{}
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
