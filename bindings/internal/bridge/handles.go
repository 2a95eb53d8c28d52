// Package bridge holds what gopy's package and the C shim share: handles for objects, and errors as text.
package bridge

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// A handle is a slot's index in its low half and a serial number in its high half, so that a stale
// one is an error rather than another object. Lookups take no lock. A fork may interrupt a change,
// so slots and entries are complete before they are stored, serial is incremented first, and a
// child reads nothing else.
var handles struct {
	sync.Mutex // held to change anything
	slots      atomic.Pointer[[]atomic.Pointer[entry]]
	free       []uint32
	// first duplicates the first slots, which are all that most programs use. It saves two dependent loads.
	first     [64]atomic.Pointer[entry]
	serial    int32
	gpuStates atomic.Uint32 // how many have been released
}

type entry struct {
	handle int64
	object any
	// owner is the model that the object keeps alive, if any. A model is its own.
	owner *entry
}

// Pin keeps a flat buffer in place for numpy, until Release.
type Pin struct {
	runtime.Pinner
	Bytes int
}

// Exclusive holds a simulation, which is not safe for concurrent use and which a forked child does not inherit.
type Exclusive struct {
	sync.Mutex
	Object any
	// Name is for error messages, and includes its article, as in "an agent".
	Name string
	// Moves counts the calls that may have stepped or reset an environment, so that an agent notices when
	// something else has.
	Moves int
}

func init() { handles.slots.Store(new([]atomic.Pointer[entry])) }

// Hold keeps an object alive until Release.
func Hold(object any) int64 { return HoldFor(0, object) }

// HoldFor is Hold for an object that belongs to the same model as the handle parent, and keeps that
// model alive.
func HoldFor(parent int64, object any) int64 {
	handles.Lock()
	defer handles.Unlock()
	if len(handles.free) == 0 {
		old := *handles.slots.Load()
		slots := make([]atomic.Pointer[entry], 2*len(old)+16)
		for i := range slots {
			if i < len(old) {
				slots[i].Store(old[i].Load())
			} else {
				handles.free = append(handles.free, uint32(i))
			}
		}
		handles.slots.Store(&slots)
	}
	index := handles.free[len(handles.free)-1]
	handles.free = handles.free[:len(handles.free)-1]
	handles.serial = handles.serial%math.MaxInt32 + 1
	e := &entry{handle: int64(handles.serial)<<32 | int64(index), object: object}
	if _, ok := object.(*model.Model); ok {
		e.owner = e
	} else {
		e.owner = find(parent).owner
	}
	fill(index, e)
	return e.handle
}

func fill(index uint32, e *entry) {
	if (*handles.slots.Load())[index].Store(e); int(index) < len(handles.first) {
		handles.first[index].Store(e)
	}
}

var absent entry

func find(handle int64) *entry {
	if e := handles.first[uint8(handle)%uint8(len(handles.first))].Load(); e != nil && e.handle == handle {
		return e
	}
	if slots := *handles.slots.Load(); int(uint32(handle)) < len(slots) {
		if e := slots[uint32(handle)].Load(); e != nil && e.handle == handle {
			return e
		}
	}
	return &absent
}

// Find returns the object behind a handle, or nil.
func Find(handle int64) any { return find(handle).object }

// Get is Find for an object that must be a T.
func Get[T any](handle int64) (T, error) {
	typed, ok := Find(handle).(T)
	if !ok {
		return typed, Unusable[T](handle)
	}
	return typed, nil
}

// Unusable returns the error for a handle that does not refer to a T.
func Unusable[T any](handle int64) error {
	object := Find(handle)
	if reason, ok := object.(forkError); ok {
		return reason
	}
	return fmt.Errorf("%w: expected a %T, got %T", rltools.ErrArgument, *new(T), object)
}

// statesPerCollection limits the unreachable states on GPUs, whose memory Go's collector does not count.
const statesPerCollection = 64

// Release drops a handle, so that its object can be freed.
func Release(handle int64) {
	if forget(handle) {
		Tidy()
	}
}

func forget(handle int64) (large bool) {
	handles.Lock()
	e := find(handle)
	if e != &absent {
		fill(uint32(handle), nil)
		handles.free = append(handles.free, uint32(handle))
	}
	handles.Unlock()
	modelIsHeld := e.owner != nil && find(e.owner.handle) != &absent
	switch object := e.object.(type) {
	case *Pin:
		object.Unpin()
		return object.Bytes >= largeModel
	case *Exclusive:
		return true
	case *cuda.Array:
		object.Free()
	case *model.State:
		// States are made and dropped often, and free little while their model is alive.
		if modelIsHeld {
			return e.owner.onGPU() && handles.gpuStates.Add(1)%statesPerCollection == 0
		}
	case *model.Unroll:
		if modelIsHeld {
			return e.owner.onGPU() || (*engine.Unroll)(object).Bytes() >= largeModel
		}
	case *optim.Optimizer:
		(*engine.Optimizer)(object).Drop()
		// While the model is alive only the moments are freed, and Large would wait for another thread's pass.
		if modelIsHeld {
			return e.owner.onGPU() || 2*parameterBytes(e.owner.object.(*model.Model)) >= largeModel
		}
	}
	return e.owner != nil && (e.owner.onGPU() || Large(e.owner.object.(*model.Model)))
}

// onGPU reports whether a model's entry is on a GPU.
func (e *entry) onGPU() bool { return e.object.(*model.Model).Config().Device.Name() != "cpu" }
