package csyntax

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"strings"

	"hyperdrone/internal/interrupt"
)

const literalsPerLine = 8

// Element is a type that the C stores.
type Element interface {
	float32 | int8 | uint8 | int16 | uint16 | int32 | uint32
}

// Array is a constant array.
type Array struct {
	Name, Remark string
	// Attribute is a macro that follows the declarator, or empty.
	Attribute string
	cType     string
	// bytes is the array as a little-endian chip holds it.
	bytes    []byte
	literals iter.Seq[string]
}

// NewArray keeps values, which must not change.
func NewArray[T Element](name, remark string, values []T) Array {
	a := Array{Name: name, Remark: remark, cType: fmt.Sprintf("%T_t", T(0))}
	a.bytes, _ = binary.Append(nil, binary.LittleEndian, values) // the sizes are fixed
	format := func(v T) string { return fmt.Sprint(v) }
	if _, isFloat := any(T(0)).(float32); isFloat {
		a.cType, format = "float", func(v T) string { return Literal(float32(v)) }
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
func (a Array) Define(qualifier string) string {
	var body strings.Builder
	count := 0
	for word := range a.literals {
		separator := " "
		if count%literalsPerLine == 0 {
			separator = "\n" + Indent
		}
		body.WriteString(separator + word + ",")
		count++
	}
	declarator := strings.TrimSpace(fmt.Sprintf("%s[%d] %s", a.Name, count, a.Attribute))
	return fmt.Sprintf("%s\nstatic %s %s %s = {%s\n};", Comment("%s", a.Remark), qualifier, a.cType, declarator, &body)
}

// Same reports whether both hold the same values.
func (a Array) Same(b Array) bool { return a.cType == b.cType && bytes.Equal(a.bytes, b.bytes) }

// TotalBytes returns their size on a chip.
func TotalBytes(arrays []Array) (n int) {
	for _, a := range arrays {
		n += len(a.bytes)
	}
	return n
}

// Checksum repeats kernels/checksum.c.
func Checksum(arrays []Array) (sum uint32) {
	for _, a := range arrays {
		for _, b := range a.bytes {
			sum = (sum ^ uint32(b)) * 0x9e3779b1
			sum ^= sum >> 15
		}
	}
	return sum
}
