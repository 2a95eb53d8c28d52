// Package bridge holds what both ways into Go share: handles for objects, and errors as text.
package bridge

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// handles maps numbers that Python holds to objects. No number is used twice, so a stale one is an
// error rather than another object.
var handles = struct {
	sync.RWMutex
	last    int64
	objects map[int64]any
}{objects: map[int64]any{}}

// Hold keeps an object alive until Release.
func Hold(object any) int64 {
	handles.Lock()
	defer handles.Unlock()
	handles.last++
	handles.objects[handles.last] = object
	return handles.last
}

// Get returns the object behind a handle.
func Get[T any](handle int64) (T, error) {
	handles.RLock()
	object := handles.objects[handle]
	handles.RUnlock()
	typed, ok := object.(T)
	if !ok {
		return typed, fmt.Errorf("%w: expected a %T, got %T", rltools.ErrArgument, typed, object)
	}
	return typed, nil
}

// largeModel is the number of parameters from which a dropped model is worth a collection.
const largeModel = 1 << 20

// Release lets go of an object.
func Release(handle int64) {
	if forget(handle) {
		Tidy()
	}
}

func forget(handle int64) (large bool) {
	handles.Lock()
	object := handles.objects[handle]
	delete(handles.objects, handle)
	handles.Unlock()
	switch object := object.(type) {
	case *runtime.Pinner:
		object.Unpin()
	case *model.Model:
		return Large(object)
	}
	return false
}

// Large reports whether building, copying or dropping m leaves enough garbage to call Tidy.
func Large(m *model.Model) bool {
	parameters, _ := m.Flat()
	return parameters.Len() >= largeModel
}

// Tidy returns garbage to the system. Passes allocate nothing, so Go would not collect for minutes.
func Tidy() { debug.FreeOSMemory() }
