// Package core is the facade that gopy wraps: construction and control, in numbers and text.
// Structured values travel as JSON, and objects as handles.
package core

import (
	"encoding/json"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu"
)

func decode(text string, value any) error {
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return fault.New(rltools.ErrArgument, "%w", err)
	}
	return nil
}

func encode(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// with runs f on the object behind a handle.
func with[T, R any](handle int64, f func(T) (R, error)) (result R, err error) {
	defer bridge.Guard(&err)
	object, err := bridge.Get[T](handle)
	if err != nil {
		return result, err
	}
	return f(object)
}

// hold keeps a new object alive, and writes its handle to the address into, which is inside the Python object that
// will own it. A returned handle could be lost to a KeyboardInterrupt. The object keeps alive the model of parent,
// which may be 0.
func hold(into, parent int64) func(any, error) (bool, error) {
	return func(object any, err error) (bool, error) {
		if err == nil {
			*(*int64)(lent{Address: uintptr(into)}.start()) = bridge.HoldFor(parent, object)
		}
		return true, err
	}
}

// SetThreads sets the number of threads for large operations.
func SetThreads(n int64) (_ bool, err error) {
	defer bridge.Guard(&err)
	return true, bridge.SetThreads(n)
}

// Threads returns the number of threads for large operations.
func Threads() int64 { return int64(cpu.Threads()) }

// CPULevel names the kernels in use.
func CPULevel() (_ string, err error) {
	defer bridge.Guard(&err)
	level, err := cpu.DefaultLevel()
	return level.String(), err
}
