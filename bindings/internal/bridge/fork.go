package bridge

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"hyperdrone/internal/engine"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
	"hyperdrone/rltools/cuda"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

const (
	levelVariable = "HYPERDRONE_CPU"
	useSpawn      = `start the process with multiprocessing's "spawn" method`
)

const (
	errForkedGPU = forkError("CUDA cannot be used in a process forked after its parent used it")
	errTorn      = forkError("this process was forked in the middle of a call that may have changed what it inherited")
)

// forkError is a reason why a forked child cannot do something.
type forkError string

func (e forkError) Error() string      { return string(e) + "; " + useSpawn }
func (forkError) Is(target error) bool { return target == rltools.ErrDevice }

// process is what a forked child needs to know, besides the handles.
var process struct {
	threads atomic.Int64 // 0 until set
	level   *string      // nil until the runtime has started
	usedGPU atomic.Bool

	forked, parentUsedGPU bool
}

func init() { process.level = new(os.Getenv(levelVariable)) }

// SetThreads is cpu.SetThreads for this process and its forked children.
func SetThreads(n int64) error {
	err := cpu.SetThreads(int(n))
	if err == nil {
		process.threads.Store(n)
		followAffinity(int(n))
	}
	return err
}

// UseGPU must be called before any use of CUDA, whose driver does not survive a fork.
func UseGPU() error {
	if process.parentUsedGPU {
		return errForkedGPU
	}
	if process.usedGPU.Load() {
		return nil
	}
	if process.forked {
		// The parent may have started the driver through another library.
		if _, err := cuda.Devices(); err != nil {
			return forkError(err.Error() + "; this process was forked, which CUDA refuses if the parent has used it")
		}
	}
	process.usedGPU.Store(true)
	return nil
}

// Inherit is the first call into a forked child's runtime. It takes over the settings and the
// handles of the last runtime, whose copy of the extension is distance bytes from this one. torn
// says that the fork interrupted a call.
func Inherit(distance int, torn bool, birth engine.Birth) (err error) {
	defer Guard(&err)
	old := shifted(&process, distance)
	process.forked, process.parentUsedGPU = true, old.parentUsedGPU || old.usedGPU.Load()
	if old.level != nil && *old.level != *process.level {
		if process.level = old.level; os.Setenv(levelVariable, *old.level) != nil {
			return rltools.ErrInternal
		}
	}
	inheritHandles(heir{distance, torn, birth, map[*entry]*entry{}})
	if n := old.threads.Load(); n > 0 {
		return SetThreads(n)
	}
	return nil
}

// shifted returns the address of a global variable or a type in another copy of the extension.
func shifted[T any](p *T, distance int) *T { return (*T)(unsafe.Add(unsafe.Pointer(p), distance)) }

// inheritHandles keeps each handle's number, so that Python's objects need no change.
func inheritHandles(h heir) {
	old := shifted(&handles, h.distance)
	if old.slots.Load() == nil {
		return
	}
	oldSlots := *old.slots.Load()
	slots := make([]atomic.Pointer[entry], len(oldSlots))
	handles.slots.Store(&slots)
	handles.serial = old.serial
	for i := range oldSlots {
		if e := oldSlots[i].Load(); e != nil {
			fill(uint32(i), h.successor(e))
		} else {
			handles.free = append(handles.free, uint32(i))
		}
	}
}

type heir struct {
	distance   int
	torn       bool
	birth      engine.Birth
	successors map[*entry]*entry
}

// successor returns the child's entry for one of the parent's. If the object cannot be inherited,
// the entry holds a forkError instead.
func (h heir) successor(old *entry) *entry {
	if e := h.successors[old]; e != nil {
		return e
	}
	e := &entry{handle: old.handle}
	h.successors[old] = e
	object := old.object
	// An interface starts with the address of its type, which is in the old copy of the extension.
	if kind := (*unsafe.Pointer)(unsafe.Pointer(&object)); *kind != nil {
		*kind = unsafe.Add(*kind, -h.distance)
	}
	switch object := object.(type) {
	case forkError:
		e.object = object
	case *model.Model:
		if e.object = h.model(object); !refused(e) {
			e.owner = e
		}
	case *model.State:
		h.attach(e, old, func(m *engine.Model) any { return (*model.State)((*engine.State)(object).Inherit(m)) })
	case *model.Unroll:
		e.object = forkError("a forked process does not inherit an unroll; make a new one there")
	case *Exclusive:
		e.object = forkError("a forked process does not inherit " + object.Name + "; make a new one there")
	case *optim.Optimizer:
		h.attach(e, old, func(m *engine.Model) any { return (*optim.Optimizer)((*engine.Optimizer)(object).Inherit(m)) })
	} // All else is memory that a handle keeps, and old memory is never freed.
	return e
}

func refused(e *entry) bool {
	_, is := e.object.(forkError)
	return is
}

func (h heir) model(old *model.Model) any {
	if h.torn {
		return errTorn
	}
	m, err := (*engine.Model)(old).Inherit(h.birth)
	if errors.Is(err, engine.ErrOnGPU) {
		return errForkedGPU
	}
	if err != nil {
		return forkError("this forked process could not inherit the model: " + err.Error())
	}
	return (*model.Model)(m)
}

// attach fills in the entry of an object that belongs to a model. If the model was not inherited,
// neither is the object.
func (h heir) attach(e, old *entry, successor func(*engine.Model) any) {
	if owner := h.successor(old.owner); refused(owner) {
		e.object = owner.object
	} else {
		e.object, e.owner = successor((*engine.Model)(owner.object.(*model.Model))), owner
	}
}
