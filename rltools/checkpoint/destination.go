package checkpoint

import (
	"io"

	"hyperdrone/internal/atomicfile"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
)

// destination runs a format's writer on a file or a stream.
type destination func(write func(io.Writer) error) error

func toFile(path string) destination {
	return func(write func(io.Writer) error) error { return unsaved(path, atomicfile.Write(path, write)) }
}

func toStream(w io.Writer) destination {
	return func(write func(io.Writer) error) error {
		if w == nil {
			return fault.New(rltools.ErrArgument, "expected a writer, got nil")
		}
		return unsaved(nameOf(w), write(w))
	}
}

func unsaved(name string, cause error) error {
	if cause == nil {
		return nil
	}
	return fault.New(rltools.ErrFile, "cannot save %s: %w", name, cause)
}
