//go:build !(cuda && linux && cgo)

package driver

import (
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

var errAbsent = fault.New(rltools.ErrDevice,
	"this build has no CUDA support, which needs Linux, cgo and the Go build tag cuda")

// Count returns the number of GPUs, or the reason why there is none.
func Count() (int, error) { return 0, errAbsent }

// Describe returns what a GPU is, without creating a context on it.
func Describe(int) (Info, error) { return Info{}, errAbsent }

// Open returns a new stream on a GPU. It lasts as long as the process.
func Open(int) (Context, error) { return nil, errAbsent }
