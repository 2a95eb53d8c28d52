// Package fault makes errors that read as plain sentences and still match a kind with errors.Is.
package fault

import (
	"fmt"
	"runtime/debug"
)

type fault struct{ kind, detail error }

func (f *fault) Error() string   { return f.detail.Error() }
func (f *fault) Unwrap() []error { return []error{f.kind, f.detail} }

// New formats an error as fmt.Errorf does and marks it with kind, one of rltools' Err values.
func New(kind error, format string, args ...any) error {
	return &fault{kind, fmt.Errorf(format, args...)}
}

type abandoned struct{ error }

// Abandon panics, so that the nearest Recover returns err unchanged.
func Abandon(err error) { panic(abandoned{err}) }

// Recover turns a panic into an error of the given kind. It must be deferred.
func Recover(kind error, err *error) {
	switch r := recover().(type) {
	case nil:
	case abandoned:
		*err = r.error
	default:
		*err = New(kind, "%v: %v\n%s", kind, r, debug.Stack())
	}
}
