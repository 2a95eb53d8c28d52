// Package inherit carries objects into the Go runtime that the Python extension starts in a forked child.
//
// The parent's runtime ran the same code, and its heap still lies in the child, frozen and never
// collected. So an old object's plain fields can be read, and its buffers used where they lie. Its
// locks, maps, functions and interfaces must not be touched, and no pointer may be stored in it.
package inherit

import (
	"errors"
	"sync/atomic"
	"unsafe"
)

// ErrOnGPU is Model's error for a model whose memory a child cannot reach.
var ErrOnGPU = errors.New("it is on a GPU")

// These return the successor of an old object on the CPU. model is the successor of its model.
// Packages model and optim set them, which keeps them out of the public API.
var (
	Model     func(old any, birth Birth) (any, error)
	State     func(old, model any) any
	Optimizer func(old, model any) any
)

// Forks counts this process's forks since its runtime started. The extension points it at the shim's count.
var Forks = new(atomic.Uint64)

// Birth tells a forked child from its siblings.
type Birth struct {
	// Forks is the old runtime's count, with the fork that left it behind.
	Forks uint64
	// Line tells apart the descendants of that fork that were forked before any of them had called Go. It is 0 for the child itself.
	Line uint64
}

// Interface is the layout of a value of any interface type.
type Interface struct{ Type, Data unsafe.Pointer }

// Open returns the words of *p, whose type T is an interface.
func Open[T any](p *T) *Interface { return (*Interface)(unsafe.Pointer(p)) }
