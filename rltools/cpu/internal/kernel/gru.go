package kernel

import (
	"unsafe"

	"hyperdrone/rltools"
)

// GRU holds the operands of backend.GRUCell. HiddenN may be nil.
type GRU[T rltools.Float] struct {
	Rows, Units                            int
	Gates, Hidden, Previous, Next, HiddenN *T
}

// GRUBackward holds the operands of backend.GRUCellBackward.
type GRUBackward[T rltools.Float] struct {
	Rows, Units                  int
	Gap                          int // elements left alone between the rows of DGates, and of DHidden
	Gates, HiddenN, Previous, DY *T
	DState, DGates, DHidden      *T
}

func gru[T rltools.Float](c GRU[T], gate, candidate func(float64) float64) {
	size := c.Rows * c.Units
	gates, hidden := unsafe.Slice(c.Gates, 3*size), unsafe.Slice(c.Hidden, 3*size)
	previous, next := unsafe.Slice(c.Previous, size), unsafe.Slice(c.Next, size)
	for row := range c.Rows {
		for j := range c.Units {
			at, atR := row*c.Units+j, 3*row*c.Units+j
			atZ, atN := atR+c.Units, atR+2*c.Units
			r := T(gate(float64(gates[atR] + hidden[atR])))
			z := T(gate(float64(gates[atZ] + hidden[atZ])))
			n := T(candidate(float64(gates[atN] + r*hidden[atN])))
			gates[atR], gates[atZ], gates[atN] = r, z, n
			next[at] = (1-z)*n + z*previous[at]
			if c.HiddenN != nil {
				*offset(c.HiddenN, at) = hidden[atN]
			}
		}
	}
}

// stepWith builds a GRUStep kernel from a GRU kernel.
func stepWith[T rltools.Float](cell func(GRU[T])) func(y, state, gates, hidden *T, units int) {
	return func(y, state, gates, hidden *T, units int) {
		cell(GRU[T]{Rows: 1, Units: units, Gates: gates, Hidden: hidden, Previous: state, Next: y})
		copy(unsafe.Slice(state, units), unsafe.Slice(y, units))
	}
}

func gruBackward[T rltools.Float](c GRUBackward[T]) {
	size := c.Rows * c.Units
	gates, hiddenN, previous := unsafe.Slice(c.Gates, 3*size), unsafe.Slice(c.HiddenN, size), unsafe.Slice(c.Previous, size)
	dy, dState := unsafe.Slice(c.DY, size), unsafe.Slice(c.DState, size)
	stride := 3*c.Units + c.Gap
	for row := range c.Rows {
		// Starting a gap later for each row lets these share the indices of gates.
		dGates, dHidden := span(c.DGates, c.Rows, 3*c.Units, stride)[row*c.Gap:], span(c.DHidden, c.Rows, 3*c.Units, stride)[row*c.Gap:]
		for j := range c.Units {
			at, atR := row*c.Units+j, 3*row*c.Units+j
			atZ, atN := atR+c.Units, atR+2*c.Units
			r, z, n := gates[atR], gates[atZ], gates[atN]
			dNext := dy[at] + dState[at]
			dN := dNext * (1 - z) * (1 - n*n)
			dZ := dNext * (1 - z) * z * (previous[at] - n)
			dR := dN * r * (1 - r) * hiddenN[at]
			dGates[atR], dGates[atZ], dGates[atN] = dR, dZ, dN
			dHidden[atR], dHidden[atZ], dHidden[atN] = dR, dZ, dN*r
			dState[at] = dNext * z
		}
	}
}
