package bridge

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"

	"hyperdrone/rltools"
)

// kinds is searched in order; _errors.py maps the names to classes.
var kinds = []struct {
	err  error
	name string
}{
	{fs.ErrNotExist, "missing"},
	{fs.ErrPermission, "permission"},
	{rltools.ErrFile, "file"},
	{rltools.ErrShape, "shape"},
	{rltools.ErrArgument, "argument"},
	{rltools.ErrCallOrder, "order"},
	{rltools.ErrCapability, "capability"},
	{rltools.ErrMemory, "memory"},
	{rltools.ErrDevice, "device"},
	{rltools.ErrNotFinite, "finite"},
}

// Guard is deferred by every entry point. It stops a panic, which would end the Python process, and
// rewrites an error as "kind: message" in valid UTF-8 without NUL bytes.
func Guard(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%w: %v\n%s", rltools.ErrInternal, r, debug.Stack())
	}
	if *err == nil {
		return
	}
	name := "internal"
	for _, kind := range kinds {
		if errors.Is(*err, kind.err) {
			name = kind.name
			break
		}
	}
	message := strings.ToValidUTF8(strings.ReplaceAll((*err).Error(), "\x00", `\x00`), "\uFFFD")
	*err = errors.New(name + ": " + message)
}
