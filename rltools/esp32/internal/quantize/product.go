package quantize

import (
	"math"
	"math/rand/v2"
)

// leastTop is the least exponent field that a vector's inputs share.
const leastTop = 32

// product computes with a Matrix as kernels/fixed_sums.c and fixed_biased.c do.
type product struct {
	*Matrix
	centred  []float32
	q, low   []int16
	results  []number
	noColumn []uint8
	// dither, unless nil, moves each rounded input by a step.
	dither *rand.PCG
	// beyond says that the last inputs exceeded MostTop.
	beyond bool
}

func newProduct(m *Matrix, dither *rand.PCG) *product {
	return &product{
		Matrix: m, centred: make([]float32, m.Inputs), q: make([]int16, m.Inputs), low: make([]int16, m.Inputs),
		results: make([]number, m.Outputs), noColumn: make([]uint8, m.Inputs), dither: dither,
	}
}

// apply returns one group's Wx + b, until its next call.
func (p *product) apply(x []float32, group int) []number {
	if p.Offsets != nil {
		add(p.centred, x, p.Offsets)
		x = p.centred
	}
	columns := p.noColumn
	if p.Columns != nil {
		columns = p.Columns[group*p.Inputs:][:p.Inputs]
	}
	top := p.narrow(x, columns)
	p.SeenTop, p.beyond = max(p.SeenTop, top), top > p.MostTop
	for i := range p.results {
		row := group*p.Outputs + i
		w, sum := p.weights[row*p.Inputs:][:p.Inputs], int32(0)
		if p.LowBits > 0 {
			sum = p.dot(w, p.low)>>(15-p.LowBits) + p.dot(p.lowWeights[row*p.Inputs:][:p.Inputs], p.q)
			sum = (sum>>(p.LowBits-1) + 1) >> 1
		}
		p.results[i] = biased(sum+p.dot(w, p.q), p.Rows[2*row:], top)
	}
	return p.results
}

// narrow rounds x to int16, and returns the exponent field that they share.
func (p *product) narrow(x []float32, columns []uint8) (top int32) {
	largest := int32(leastTop << 23)
	for j, bits := range columns {
		largest = max(largest, int32(math.Float32bits(x[j])&^signBit)-int32(bits)<<23)
	}
	top = (largest + 0x100) >> 23
	for j, column := range columns {
		bits := math.Float32bits(x[j])
		size := int32(mantissa(bits) >> uint32(top+2+int32(column)-field(bits)))
		upper := (size + 0x4000) >> 15
		p.q[j], p.low[j] = int16(signed(upper, bits)), int16(signed(size-upper<<15, bits))
		if p.dither != nil {
			step := int16(p.dither.Uint64()&2) - 1
			if p.low[j] += step; p.LowBits == 0 && upper < math.MaxInt16 {
				p.q[j] += step
			}
		}
	}
	return top
}

func (p *product) dot(w, x []int16) (total int32) {
	shift := uint(p.Shift) & 31
	for len(w) > 0 {
		n := min(p.Run, len(w))
		sum, run := int32(1)<<shift>>1, x[:n]
		for j, v := range w[:n] {
			sum += int32(v) * int32(run[j])
		}
		total, w, x = total+sum>>shift, w[n:], x[n:]
	}
	return total
}

func biased(sum int32, row []int32, top int32) number {
	bias, aligned, own := row[0], row[1]>>16, row[1]&0xffff-rowOffset
	switch {
	case top-aligned >= 32:
		return number{sum, own + top}
	case top >= aligned:
		return number{sum + bias>>(top-aligned), own + top}
	}
	return number{sum>>(aligned-top) + bias, own + aligned}
}
