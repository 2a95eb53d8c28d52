package header

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/tree"
)

// elementTypes maps C++ types, without their spaces, to a tar's dtypes.
var elementTypes = map[string]string{
	"float": "float32", "double": "float64", "bool": "bool", "unsignedchar": "uint8",
	"int": "int32", "unsignedint": "int32", "long": "int64", "unsignedlong": "int64",
}

// tensor decodes a namespace that has memory, and returns its dtype too.
func (n *namespace) tensor() (t rltools.Tensor, dtype string, err error) {
	if n.zeroed {
		return t, "", errors.New("a comment says that it held NaN or infinity, which RLtools exports as zero")
	}
	spec := split(cmp.Or(n.aliases["CONTAINER_SPEC"], n.aliases["SPEC"]))
	if len(spec.arguments) == 0 {
		return t, "", errors.New("its SPEC is missing")
	}
	if dtype = elementTypes[spec.arguments[0]]; dtype == "" {
		return t, "", fmt.Errorf("its type %.40q is not supported", spec.arguments[0])
	}
	data, err := n.bytes(dtype)
	if err != nil {
		return t, "", err
	}
	shape := split(n.aliases["SHAPE"]).numbers()
	if strings.HasSuffix(spec.name, "matrix::Specification") {
		if shape = spec.numbers(); len(shape) != 2 {
			return t, "", errors.New("expected a matrix's rows and columns")
		}
		data, err = withoutPadding(data, spec, shape[0], shape[1], tree.ElementSizes[dtype])
	} else if _, strided := spec.after("::Stride<"); strided {
		err = errors.New("only row-major tensors are supported")
	}
	if err == nil {
		t, err = tree.Decode(dtype, shape, data)
	}
	return t, dtype, err
}

// bytes returns the array as a little-endian compiler would store it.
func (n *namespace) bytes(dtype string) ([]byte, error) {
	var data []byte
	for _, value := range n.memory {
		switch {
		case n.inBytes || tree.ElementSizes[dtype] == 1:
			if value != float64(byte(value)) {
				return nil, fmt.Errorf("expected bytes, got %v", value)
			}
			data = append(data, byte(value))
		case dtype == "float32":
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(value)))
		case dtype == "float64":
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(value))
		case dtype == "int32":
			data = binary.LittleEndian.AppendUint32(data, uint32(int64(value)))
		default:
			data = binary.LittleEndian.AppendUint64(data, uint64(int64(value)))
		}
	}
	return data, nil
}

// withoutPadding closes the gaps that a matrix's layout leaves after each row.
func withoutPadding(data []byte, spec template, rows, columns, size int) ([]byte, error) {
	text, found := spec.after("layouts::")
	layout, pitch := split(text), columns
	switch numbers := layout.numbers(); {
	case !found || (layout.name == "RowMajorAlignment" && len(numbers) == 0):
	case layout.name == "RowMajorAlignment" && numbers[0] > 0:
		pitch = (columns + numbers[0] - 1) / numbers[0] * numbers[0]
	case layout.name == "Fixed" && len(numbers) == 2 && numbers[0] >= columns && numbers[1] == 1:
		pitch = numbers[0]
	default:
		return nil, fmt.Errorf("its layout %.60q is not supported", text)
	}
	if pitch == columns {
		return data, nil
	}
	if count := len(data) / size; count != rows*pitch && count != (rows-1)*pitch+columns {
		return nil, fmt.Errorf("%d rows of pitch %d do not match its %d values", rows, pitch, count)
	}
	var packed []byte
	for row := range rows {
		packed = append(packed, data[row*pitch*size:][:columns*size]...)
	}
	return packed, nil
}
