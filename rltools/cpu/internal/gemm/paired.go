package gemm

import (
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// Paired is a Driver whose operands are rounded to bfloat16. It packs each into pairs, and what is
// left is an ordinary product of half the depth.
type Paired struct {
	kernels *kernel.Pairs
	driver  Driver[float32]
	a, b    []float32
}

// NewPaired returns a Paired that has no buffers yet.
func NewPaired(kernels *kernel.Pairs, watch *interrupt.Watch) *Paired {
	return &Paired{kernels: kernels, driver: NewDriver(&kernels.Set, watch)}
}

// Multiply is Driver.Multiply for an A that is row-major or the transpose of that.
func (d *Paired) Multiply(p *Product[float32]) error {
	p.check()
	paired := *p
	a, err := d.pack(&d.a, p.A, p.M, p.K)
	if err != nil {
		return err
	}
	b, err := d.pack(&d.b, p.B.Transposed(), p.N, p.K)
	if err != nil {
		return err
	}
	paired.A, paired.B, paired.K = a, b.Transposed(), ceilDiv(p.K, 2)
	return d.driver.Multiply(&paired)
}

// pack pairs the terms of m [lines, terms], and leaves the same axis contiguous.
func (d *Paired) pack(buffer *[]float32, m Matrix[float32], lines, terms int) (Matrix[float32], error) {
	pairs := ceilDiv(terms, 2)
	move, pair := kernel.Move[float32]{Rows: lines, Columns: terms, Src: m.at(0, 0), SrcStride: m.RowStride}, d.kernels.Along
	rows, columns, across := lines, pairs, m.ColumnStride != 1
	if across {
		if m.RowStride != 1 {
			panic("gemm: malformed product")
		}
		move.Rows, move.Columns, move.SrcStride, pair = terms, lines, m.ColumnStride, d.kernels.Across
		rows, columns = pairs, lines
	}
	move.DstStride = OddLines(columns)
	data, err := reserveChecked(buffer, rows*move.DstStride)
	if err != nil {
		return m, err
	}
	packed := RowMajor(data, move.DstStride)
	move.Dst = &packed.Data[0]
	pair(move)
	if across {
		return packed.Transposed(), nil
	}
	return packed, nil
}
