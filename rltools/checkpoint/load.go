package checkpoint

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"hyperdrone/internal/fault"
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
