package checkpoint

import (
	"errors"
	"io"

	"hyperdrone/rltools/model"
)

// Save writes a model to a safetensors file.
func Save(path string, m *model.Model) error { return errors.ErrUnsupported }

// Write is Save for a stream.
func Write(w io.Writer, m *model.Model) error { return errors.ErrUnsupported }
