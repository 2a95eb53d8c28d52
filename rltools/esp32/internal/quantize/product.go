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
	sums     []int32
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
		sums: make([]int32, (m.Outputs+3)/4*4), results: make([]number, m.Outputs), noColumn: make([]uint8, m.Inputs), dither: dither,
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
	sums := p.sums
	clear(sums)
	if p.LowBits > 0 {
		p.addProducts(sums, p.packed[group], p.low)
		for i := range sums {
			sums[i] >>= 15 - p.LowBits
		}
		p.addProducts(sums, p.lowPacked[group], p.q)
		for i, sum := range sums {
			sums[i] = (sum>>(p.LowBits-1) + 1) >> 1
		}
	}
	p.addProducts(sums, p.packed[group], p.q)
	for i := range p.results {
		p.results[i] = biased(sums[i], p.Rows[2*(group*p.Outputs+i):], top)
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
