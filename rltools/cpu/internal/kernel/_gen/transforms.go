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

// transforms lists those of kernel.Winograd. emit writes one as a function and returns its name.
func transforms(emit func(name string, m matrix, to direction) string) string {
	entry := func(prefix, name string, m matrix, to direction) string {
		return name + ": " + emit("Winograd"+prefix+name, m, to)
	}
	forward := func(prefix string, input, weights, output matrix) string {
		return list([]string{
			entry(prefix, "Input", input, setPoints),
			entry(prefix, "Weights", weights, setPoints),
			entry(prefix, "Output", output, setCells),
			entry(prefix, "RectifiedOutput", output, setRectifiedCells),
		})
	}
	input := matrix{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}
	weights := matrix{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}
	output := matrix{{1, 1, 1, 0}, {0, 1, -1, -1}}
	return "Winograd[float32]" + list([]string{
		"ByStride: [2]Transforms[float32]" + list([]string{
			forward("", input, weights, output),
			forward("Strided",
				matrix{{1, 0, -1, 0, 0}, {0, 1, 0, 0, 0}, {0, 0, 1, 0, 0}, {0, 0, 0, 1, 0}, {0, 0, -1, 0, 1}},
				matrix{{1, 0, 0}, {0, 1, 0}, {1, 0, 1}, {0, 0, 1}},
				matrix{{1, 1, 0}, {0, 1, 1}}),
		}),
		entry("", "OutputGradient", output.transposed(), setPoints),
		entry("", "WeightGradient", weights.transposed(), addToCells),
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
