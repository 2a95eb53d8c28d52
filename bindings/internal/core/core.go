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

func hold(object any, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return bridge.Hold(object), nil
}

// holdFor gives a hold for an object that keeps parent's model alive.
func holdFor(parent int64) func(any, error) (int64, error) {
	return func(object any, err error) (int64, error) {
		if err != nil {
			return 0, err
		}
		return bridge.HoldFor(parent, object), nil
	}
}

// SetThreads sets the number of threads for large operations.
func SetThreads(n int64) (_ bool, err error) {
	defer bridge.Guard(&err)
	return true, bridge.SetThreads(n)
}

// Threads returns that number.
func Threads() int64 { return int64(cpu.Threads()) }

// CPULevel names the kernels in use.
func CPULevel() (_ string, err error) {
	defer bridge.Guard(&err)
	level, err := cpu.DefaultLevel()
	return level.String(), err
}
