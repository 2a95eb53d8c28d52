package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"hyperdrone/internal/interrupt"
	"hyperdrone/internal/memory"
)

// parsedBytes is the most memory that one byte of a header needs once it is parsed, the model's
// description included.
const parsedBytes = 64

// File is a checked header, from which tensors are read on demand.
type File struct {
	Metadata map[string]string

	entries map[string]entry
	data    *io.SectionReader
}

// Open reads the header, and checks that its tensors cover the rest of r exactly once.
func Open(r *io.SectionReader) (*File, error) {
	prefix, err := read(r, 0, lengthSize)
	if err != nil {
		return nil, err
	}
	length, rest := binary.LittleEndian.Uint64(prefix), r.Size()-lengthSize
	if length > uint64(rest) {
		return nil, fmt.Errorf("truncated or damaged: a header of %d bytes exceeds the file's %d", length, r.Size())
	}
	if length > maxHeader {
		return nil, fmt.Errorf("a header of %d bytes exceeds the limit of %d", length, maxHeader)
	}
	if err := memory.Check[byte](parsedBytes * int(length)); err != nil {
		return nil, err
	}
	header, err := read(r, lengthSize, int64(length))
	if err != nil {
		return nil, err
	}
	f := &File{
		Metadata: map[string]string{},
		entries:  map[string]entry{},
		data:     io.NewSectionReader(r, lengthSize+int64(length), rest-int64(length)),
	}
	if err := members(header, f.add); err != nil {
		return nil, fmt.Errorf("damaged safetensors header: %w", err)
	}
	if err := f.checkRanges(); err != nil {
		return nil, err
	}
	return f, nil
}

// Names returns the tensors' names, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.entries)) }

// Tensors reads the named tensors, which must be among Names.
func (f *File) Tensors(names []string) ([]Tensor, error) {
	tensors := make([]Tensor, len(names))
	for i, name := range names {
		e := f.entries[name]
		data, err := read(f.data, e.Offsets[0], e.Offsets[1]-e.Offsets[0])
		if err != nil {
			return nil, err
		}
		tensors[i] = Tensor{name, e.DType, e.Shape, data}
	}
	return tensors, nil
}

func read(r io.ReaderAt, offset, n int64) ([]byte, error) {
	data := memory.Aligned[byte](int(n))
	section := io.NewSectionReader(r, offset, n)
	for piece := range interrupt.Pieces(data) {
		if _, err := io.ReadFull(section, piece); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errors.New("truncated: it ends sooner than its size says")
		} else if err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (f *File) add(name string, value []byte) error {
	if name == metadataKey {
		return f.addMetadata(value)
	}
	var e entry
	if json.Unmarshal(value, &e) != nil || e.DType == "" || e.Shape == nil || len(e.Offsets) != 2 {
		return fmt.Errorf("tensor %.200q: expected a dtype, a shape and two data_offsets", name)
	}
	f.entries[name] = e
	return nil
}

func (f *File) addMetadata(object []byte) error {
	if string(object) == "null" {
		return nil
	}
	return members(object, func(key string, value []byte) error {
		var text string
		if json.Unmarshal(value, &text) != nil {
			return fmt.Errorf("metadata %.200q: expected a string", key)
		}
		f.Metadata[key] = text
		return nil
	})
}

// members calls visit for each member of a JSON object. Unlike json.Unmarshal, it refuses a name
// that appears twice.
func members(object []byte, visit func(name string, value []byte) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, _ := decoder.Token(); token != json.Delim('{') || !json.Valid(object) {
		return errors.New("expected a JSON object")
	}
	seen := map[string]bool{}
	var value json.RawMessage
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		if seen[name] {
			return fmt.Errorf("%.200q appears twice", name)
		}
		seen[name] = true
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := visit(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) checkRanges() error {
	names := f.Names()
	slices.SortStableFunc(names, func(a, b string) int {
		return slices.Compare(f.entries[a].Offsets, f.entries[b].Offsets)
	})
	var covered int64
	for _, name := range names {
		switch begin, end := f.entries[name].Offsets[0], f.entries[name].Offsets[1]; {
		case begin < 0 || end < begin:
			return fmt.Errorf("tensor %.200q: [%d, %d] is not a range of bytes", name, begin, end)
		case end > f.data.Size():
			return fmt.Errorf("truncated or damaged: tensor %.200q ends at byte %d of the data, but there are %d", name, end, f.data.Size())
		case begin < covered:
			return fmt.Errorf("tensor %.200q overlaps another", name)
		case begin > covered:
			return fmt.Errorf("%d bytes before tensor %.200q belong to no tensor", begin-covered, name)
		default:
			covered = end
		}
	}
	if covered < f.data.Size() {
		return fmt.Errorf("the last %d bytes belong to no tensor", f.data.Size()-covered)
	}
	return nil
}
