package engine

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A forked child cannot use the maps, functions and interfaces of its parent's runtime.
func TestLastingStateIsPlainData(t *testing.T) {
	var visit func(path string, of reflect.Type)
	visit = func(path string, of reflect.Type) {
		switch of.Kind() {
		case reflect.Struct:
			for f := range of.Fields() {
				visit(path+"."+f.Name, f.Type)
			}
		case reflect.Pointer, reflect.Slice, reflect.Array:
			visit(path, of.Elem())
		default:
			assert.NotContains(t, []reflect.Kind{reflect.Map, reflect.Func, reflect.Interface, reflect.Chan}, of.Kind(), path)
		}
	}
	for _, of := range []any{lasting{}, lastingState{}, lastingOptimizer{}} {
		visit(reflect.TypeOf(of).Name(), reflect.TypeOf(of))
	}
}
