// Package inherit carries objects into the Go runtime that the Python extension starts in a forked child.
//
// The parent's runtime ran the same code, and its heap still lies in the child, frozen and never
// collected. So an old object's plain fields can be read, and its buffers used where they lie. Its
// locks, maps, functions and interfaces must not be touched, and no pointer may be stored in it.
package inherit

import "unsafe"

// These return the successor of an old object on the CPU. model is the successor of its model.
// Packages model and optim set them, which keeps them out of the public API.
var (
	Model     func(old any) (any, error)
	State     func(old, model any) any
	Optimizer func(old, model any) any
)

// Interface is the layout of a value of any interface type.
type Interface struct{ Type, Data unsafe.Pointer }

// Open returns the words of *p, whose type T is an interface.
func Open[T any](p *T) *Interface { return (*Interface)(unsafe.Pointer(p)) }
