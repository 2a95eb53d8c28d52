package rltools

import (
	"fmt"
	"slices"
	"strings"

	"hyperdrone/internal/fault"
)

// enum holds the names of an enumerated type's values, in order.
type enum[T ~uint8] struct {
	what  string
	names []string
}

func (e enum[T]) name(v T) string {
	if int(v) < len(e.names) {
		return e.names[v]
	}
	return fmt.Sprintf("%s(%d)", e.what, uint8(v))
}

func (e enum[T]) marshal(v T) ([]byte, error) {
	if int(v) >= len(e.names) {
		return nil, fault.New(ErrArgument, "unknown %s %d", e.what, uint8(v))
	}
	return []byte(e.names[v]), nil
}

func (e enum[T]) unmarshal(v *T, text []byte) error {
	i := slices.Index(e.names, string(text))
	if i < 0 {
		return fault.New(ErrArgument, "unknown %s %q; expected one of %s", e.what, text, strings.Join(e.names, ", "))
	}
	*v = T(i)
	return nil
}
