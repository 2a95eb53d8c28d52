package quantize

import "slices"

// fourRows holds a column's weights of four rows, two in each word. Since a run's sum fits in 32 bits,
// one multiplication serves both. These sums are the largest part of measuring an export.
type fourRows [2]int64

// pack returns each group's weights, for four rows at a time. Missing rows are zero.
func (m *Matrix) pack(w []int16) (groups [][]fourRows) {
	for group := range slices.Chunk(w, m.Inputs*m.Outputs) {
		packed := make([]fourRows, (m.Outputs+3)/4*m.Inputs)
		for row := range m.Outputs {
			columns := packed[row/4*m.Inputs:]
			for j, v := range group[row*m.Inputs:][:m.Inputs] {
				columns[j][row/2%2] += int64(v) << (row % 2 * 32)
			}
		}
		groups = append(groups, packed)
	}
	return groups
}

// addProducts adds each row's product with x to sums, rounding each run as the C does.
func (m *Matrix) addProducts(sums []int32, w []fourRows, x []int16) {
	shift := uint(m.Shift) & 31
	half := int32(1) << shift >> 1
	for ; len(sums) >= 4; sums, w = sums[4:], w[len(x):] {
		for start := 0; start < len(x); start += m.Run {
			a, b := dot(w[start:], x[start:min(start+m.Run, len(x))])
			sums[0] += (int32(a) + half) >> shift
			sums[1] += (upperSum(a) + half) >> shift
			sums[2] += (int32(b) + half) >> shift
			sums[3] += (upperSum(b) + half) >> shift
		}
	}
}

// dot is not inlined, so that its sums stay in registers.
//
//go:noinline
func dot(w []fourRows, x []int16) (a, b int64) {
	w = w[:len(x)]
	for j, v := range x {
		a, b = a+w[j][0]*int64(v), b+w[j][1]*int64(v)
	}
	return a, b
}

// upperSum undoes the borrow of a negative lower sum.
func upperSum(both int64) int32 { return int32((both + 1<<31) >> 32) }
