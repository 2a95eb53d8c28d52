package checkpoint

import (
	"io"

	"hyperdrone/internal/atomicfile"
	"hyperdrone/internal/engine"
	"hyperdrone/internal/fault"
	"hyperdrone/rltools"
	"hyperdrone/rltools/model"
)

// Save writes a model to a safetensors file. The same model gives the same bytes.
//
// The file is replaced in one step, so a failure leaves the previous one whole. A symbolic link is
// followed, and an existing file keeps its permissions.
func Save(path string, m *model.Model) error { return save(toFile(path), m) }

// Write is Save for a stream.
func Write(w io.Writer, m *model.Model) error { return save(toStream(w), m) }

func save(deliver destination, m *model.Model) (err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	c, err := snapshot(m)
	if err != nil {
		return err
	}
	return deliver(c.writeNative)
}

func snapshot(m *model.Model) (*contents, error) {
	record, tensors, err := (*engine.Model)(m).Snapshot()
	if err != nil {
		return nil, err
	}
	return &contents{layer: m.Layer(), inputShapes: m.InputShapes(), tensors: tensors, Record: record}, nil
}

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
