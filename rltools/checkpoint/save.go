package checkpoint

import (
	"io"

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
