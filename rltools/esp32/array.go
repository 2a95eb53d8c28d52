package esp32

import (
	"encoding/binary"
	"fmt"
	"iter"
	"strings"

	"hyperdrone/internal/interrupt"
)

const literalsPerLine = 8

// element is a type that the C stores.
type element interface {
	float32 | int8 | uint8 | int16 | int32
}

// array is a constant array.
type array struct {
	Name, Remark string
	cType        string
	// bytes is the array as a little-endian chip holds it.
	bytes    []byte
	literals iter.Seq[string]
}

func newArray[T element](name, remark string, values []T) array {
	a := array{Name: name, Remark: remark, cType: fmt.Sprintf("%T_t", T(0))}
	a.bytes, _ = binary.Append(nil, binary.LittleEndian, values) // the sizes are fixed
	format := func(v T) string { return fmt.Sprint(v) }
	if _, isFloat := any(T(0)).(float32); isFloat {
		a.cType, format = "float", func(v T) string { return literal(float32(v)) }
	}
	a.literals = func(yield func(string) bool) {
		for _, v := range values {
			interrupt.Poll()
			if !yield(format(v)) {
				return
			}
		}
	}
	return a
}

// Define returns the definition, with a qualifier such as const.
func (a array) Define(qualifier string) string {
	var body strings.Builder
	count := 0
	for word := range a.literals {
		separator := " "
		if count%literalsPerLine == 0 {
			separator = "\n" + indent
		}
		body.WriteString(separator + word + ",")
		count++
	}
	return fmt.Sprintf("%s\nstatic %s %s %s[%d] = {%s\n};", comment("%s", a.Remark), qualifier, a.cType, a.Name, count, &body)
}

func totalBytes(arrays []array) (n int) {
	for _, a := range arrays {
		n += len(a.bytes)
	}
	return n
}

// checksum repeats kernels/checksum.c.
func checksum(arrays []array) (sum uint32) {
	for _, a := range arrays {
		for _, b := range a.bytes {
			sum = (sum ^ uint32(b)) * 0x9e3779b1
			sum ^= sum >> 15
		}
	}
	return sum
}
