// The NEON generator links to this file, so it may use only what both define.

package main

import "slices"

// matrix is one side of a transform, which takes a square X to M·X·Mᵀ.
type matrix [][]float64

func (m matrix) transposed() matrix {
	t := make(matrix, len(m[0]))
	for _, row := range m {
		for j, v := range row {
			t[j] = append(t[j], v)
		}
	}
	return t
}

// direction says what a transform writes.
type direction int

const (
	setPoints direction = iota
	setCells
	setRectifiedCells
	addToCells
)

const transformSignature = "func(t *Tiles[float32])"

// transforms lists those of F(2×2, 3×3). emit writes one as a function and returns its name.
func transforms(emit func(name string, m matrix, to direction) string) string {
	input := matrix{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}
	weights := matrix{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}
	output := matrix{{1, 1, 1, 0}, {0, 1, -1, -1}}
	entry := func(name string, m matrix, to direction) string {
		return name + ": " + emit("Winograd"+name, m, to)
	}
	return "Winograd[float32]" + list([]string{
		entry("Input", input, setPoints),
		entry("Weights", weights, setPoints),
		entry("OutputGradient", output.transposed(), setPoints),
		entry("Output", output, setCells),
		entry("RectifiedOutput", output, setRectifiedCells),
		entry("WeightGradient", weights.transposed(), addToCells),
	})
}

// combine sums the terms whose coefficients are not zero, starting from one that needs no arithmetic.
func (v *vectors) combine(coefficients []float64, term func(k int) value) value {
	var sum value
	first := slices.Index(coefficients, 1)
	if first >= 0 {
		sum = term(first)
	}
	for k, c := range coefficients {
		switch {
		case c == 0 || k == first:
		case sum.registers == nil:
			sum = v.mul(term(k), number(c))
		case c == 1:
			sum = v.add(sum, term(k))
		case c == -1:
			sum = v.sub(sum, term(k))
		default:
			sum = v.mulAdd(term(k), number(c), sum)
		}
	}
	return sum
}
