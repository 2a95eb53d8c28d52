package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"hyperdrone/internal/fault"
	"hyperdrone/internal/fileformat"
	"hyperdrone/rltools"
)

// Load builds the model in one of our safetensors files or in an RLtools tar or checkpoint.h.
// The format is recognised by content, never by name. A file that fails its checksum, or whose
// model does not reproduce its embedded example, is refused.
func Load(path string, options LoadOptions) (loaded *Loaded, err error) {
	err = withFile(path, func(file *os.File, size int64) error {
		loaded, err = Read(file, size, options)
		return err
	})
	return loaded, err
}

func withFile(path string, read func(file *os.File, size int64) error) error {
	file, size, err := openRegular(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return unusable(path, err)
	}
	defer func() { _ = file.Close() }()
	return read(file, size)
}

// Read is Load for the first size bytes of r. Errors use r's Name method if it has one.
func Read(r io.ReaderAt, size int64, options LoadOptions) (_ *Loaded, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if r == nil || size < 0 {
		return nil, fault.New(rltools.ErrArgument, "expected a reader and its size, got %T and %d", r, size)
	}
	c, err := readAny(io.NewSectionReader(r, 0, size), options.FastTanh)
	if errors.Is(err, rltools.ErrMemory) || errors.Is(err, rltools.ErrInternal) {
		return nil, err // not the file's fault
	}
	if errors.Is(err, errNotRLtools) {
		return nil, fault.New(rltools.ErrArgument, "fast_tanh is for RLtools' files, and %s is not one", nameOf(r))
	}
	if err != nil {
		return nil, unusable(nameOf(r), err)
	}
	return c.load(options)
}

func unusable(name string, cause error) error {
	return fault.New(rltools.ErrFile, "cannot load %s: %w", name, cause)
}

func nameOf(stream any) string {
	if named, ok := stream.(interface{ Name() string }); ok {
		return named.Name()
	}
	return "the checkpoint"
}

// openRegular checks that path is a regular file before opening it, since opening a pipe or a
// device has side effects. It checks again afterwards, since a Save may have replaced the file in
// between.
func openRegular(path string) (*os.File, int64, error) {
	if _, err := regularSize(os.Stat(path)); err != nil {
		return nil, 0, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	size, err := regularSize(file.Stat())
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, size, nil
}

func regularSize(info fs.FileInfo, err error) (int64, error) {
	switch {
	case err != nil:
		return 0, err
	case info.IsDir():
		return 0, errors.New("it is a directory; " + supported)
	case !info.Mode().IsRegular():
		return 0, errors.New("it is a pipe, socket or device, not a regular file; " + supported)
	}
	return info.Size(), nil
}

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
