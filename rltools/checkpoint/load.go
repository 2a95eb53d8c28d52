package checkpoint

import (
	"errors"
	"io"
)

// Load builds the model in a file, whose format is recognised by its content.
func Load(path string, options Options) (*Loaded, error) { return nil, errors.ErrUnsupported }

// Read is Load for the first size bytes of r.
func Read(r io.ReaderAt, size int64, options Options) (*Loaded, error) {
	return nil, errors.ErrUnsupported
}
