package core

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"syscall"

	"hyperdrone/bindings/internal/bridge"
	"hyperdrone/internal/atomicfile"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/fileformat"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint"
	"hyperdrone/rltools/model"
	"hyperdrone/rltools/optim"
)

// location is a file's path or, without a path, a buffer that holds the file. A path is passed in base64, since it
// need not be UTF-8.
type location struct {
	Path  *[]byte `json:"path"`
	Bytes lent    `json:"bytes"`
	// Label is the buffer's name in error messages.
	Label string `json:"label"`
}

type namedReader struct {
	io.ReaderAt
	name string
}

func (r namedReader) Name() string { return r.name }

func (l location) reader() (io.ReaderAt, int64) {
	return namedReader{bytes.NewReader(l.Bytes.bytes()), cmp.Or(l.Label, "the checkpoint")}, int64(l.Bytes.Size)
}

// Recognize names the format of a file of that size.
func Recognize(size int64, request string) (_ string, err error) {
	defer bridge.Guard(&err)
	var l location
	if err := decode(request, &l); err != nil {
		return "", err
	}
	r, _ := l.reader()
	if l.Path != nil {
		file, err := os.OpenFile(string(*l.Path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return "", fault.New(rltools.ErrFile, "cannot load %s: %w", *l.Path, err)
		}
		defer func() { _ = file.Close() }()
		r = file
	}
	// Load reports a file that cannot be read.
	format, _, _ := fileformat.Recognize(r, size)
	return string(format), nil
}

// WriteFile replaces a file as Save does, for the formats that Python encodes.
func WriteFile(request string) (_ bool, err error) {
	defer bridge.Guard(&err)
	var l location
	if err := decode(request, &l); err != nil {
		return false, err
	}
	if err := atomicfile.Write(string(*l.Path), func(w io.Writer) error { _, err := w.Write(l.Bytes.bytes()); return err }); err != nil {
		return false, fault.New(rltools.ErrFile, "cannot save %s: %w", *l.Path, err)
	}
	return true, nil
}

// store saves to the request's path, or else to its memory, and then returns the file's size.
func store[T any](request string, object T, save func(string, T) error, write func(io.Writer, T) error) (string, error) {
	var l location
	if err := decode(request, &l); err != nil {
		return "", err
	}
	if l.Path != nil {
		return "", save(string(*l.Path), object)
	}
	file := filler{room: l.Bytes.bytes()}
	if err := write(&file, object); err != nil {
		return "", err
	}
	return encode(map[string]any{"size": file.size})
}

// Save writes a checkpoint.
func Save(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		if bridge.Large(m) {
			defer bridge.Tidy()
		}
		return store(request, m, checkpoint.Save, checkpoint.Write)
	})
}

// EncodeRLtools writes a model's RLtools tar to the request's memory, and returns its size with any notes for the user.
func EncodeRLtools(handle int64, request string) (string, error) {
	return with(handle, func(m *model.Model) (string, error) {
		var r struct {
			location
			Name string `json:"name"`
		}
		if err := decode(request, &r); err != nil {
			return "", err
		}
		file := filler{room: r.Bytes.bytes()}
		notes, err := checkpoint.WriteRLtools(&file, m, r.Name)
		if err != nil {
			return "", err
		}
		return encode(map[string]any{"size": file.size, "notes": notes})
	})
}

// SaveOptimizer writes an optimizer's state.
func SaveOptimizer(handle int64, request string) (string, error) {
	return with(handle, func(o *optim.Optimizer) (string, error) {
		return store(request, o, checkpoint.SaveOptimizer, checkpoint.WriteOptimizer)
	})
}

// LoadOptimizer restores an optimizer's state.
func LoadOptimizer(handle int64, request string) (bool, error) {
	return with(handle, func(o *optim.Optimizer) (bool, error) {
		var l struct {
			location
			KeepSettings bool `json:"keep_settings"`
		}
		if err := decode(request, &l); err != nil {
			return false, err
		}
		if l.Path != nil {
			return true, checkpoint.LoadOptimizer(string(*l.Path), o)
		}
		r, size := l.reader()
		if l.KeepSettings {
			return true, checkpoint.ReadOptimizerProgress(r, size, o)
		}
		return true, checkpoint.ReadOptimizer(r, size, o)
	})
}

// Load reads a checkpoint as a new model, and returns any notes for the user.
func Load(into int64, request string) (_ string, err error) {
	defer bridge.Guard(&err)
	var r struct {
		location
		placement
		FastTanh *bool `json:"fast_tanh"`
	}
	if err := decode(request, &r); err != nil {
		return "", err
	}
	device, err := r.device()
	if err != nil {
		return "", err
	}
	var loaded *checkpoint.Loaded
	options := checkpoint.LoadOptions{DType: r.DType, Matmul: r.Matmul, Capability: r.Capability, Device: device, FastTanh: r.FastTanh}
	if r.Path != nil {
		loaded, err = checkpoint.Load(string(*r.Path), options)
	} else {
		reader, size := r.reader()
		loaded, err = checkpoint.Read(reader, size, options)
	}
	if err != nil {
		return "", err
	}
	if bridge.Large(loaded.Model) {
		bridge.Tidy()
	}
	_, _ = hold(into, 0)(loaded.Model, nil)
	return encode(loaded.Warnings)
}
