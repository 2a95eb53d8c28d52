package checkpoint

import (
	"errors"
	"fmt"
	"io"

	"hyperdrone/internal/fileformat"
)

const supported = "the supported formats are hyperdrone's safetensors, RLtools' tar and checkpoint.h and, " +
	"through the Python package, RLtools' HDF5, ONNX and Stable-Baselines3 zips"

const viaPython = " (the Python package's `hyperdrone convert` turns it into safetensors)"

var errNotRLtools = errors.New("not an RLtools file")

// readAny returns contents that have passed check.
func readAny(r *io.SectionReader, fastTanh *bool) (*contents, error) {
	if r.Size() == 0 {
		return nil, errors.New("it is empty")
	}
	format, description, err := fileformat.Recognize(r, r.Size())
	switch {
	case err != nil:
		return nil, err
	case format == fileformat.Safetensors && fastTanh != nil:
		return nil, errNotRLtools
	case format == fileformat.Safetensors:
		return readNative(r)
	case format == fileformat.Tar:
		return readTar(r, fastTanh)
	case format == fileformat.Header:
		return readHeader(r, fastTanh)
	case description == "":
		return nil, unknown(r)
	case format != fileformat.Unsupported:
		description += viaPython
	}
	return nil, fmt.Errorf("it looks like %s; %s", description, supported)
}

func unknown(r *io.SectionReader) error {
	return fmt.Errorf("its %d bytes are truncated, damaged or in an unknown format; %s", r.Size(), supported)
}
