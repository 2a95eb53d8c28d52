// Package tensor holds the fields of an rltools.Tensor, which users must not reach. This module's packages
// convert one to a Raw.
package tensor

import "unsafe"

// Raw is a row-major view of memory. It has four words, the most that the compiler keeps in registers;
// copying more would measurably slow a batch-1 call.
type Raw struct {
	data   unsafe.Pointer
	length int
	shape  *int
	form   form
}

type form struct {
	rank  int32
	dtype uint8
	place uint16
}

// New views length elements. dtype is an rltools.DType, and place a backend.Place.
func New(data unsafe.Pointer, length int, shape []int, dtype uint8, place uint16) Raw {
	return Raw{data, length, unsafe.SliceData(shape), form{int32(len(shape)), dtype, place}}
}

// Data returns the first element's address.
func (t Raw) Data() unsafe.Pointer { return t.data }

// Len returns the number of elements.
func (t Raw) Len() int { return t.length }

// Shape returns the size of each axis.
func (t Raw) Shape() []int { return unsafe.Slice(t.shape, t.form.rank) }

// IsZero reports whether t views nothing.
func (t Raw) IsZero() bool { return t.data == nil && t.shape == nil }

// DType returns the rltools.DType.
func (t Raw) DType() uint8 { return t.form.dtype }

// Place returns the backend.Place.
func (t Raw) Place() uint16 { return t.form.place }
