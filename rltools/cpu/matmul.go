package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
)

// tinyProduct is the most multiply-adds that a plain loop does in the time that the driver takes to start.
const tinyProduct = 27

// matMulShares gives each thread whole products, and a driver of its own.
type matMulShares[T rltools.Float] struct {
	device  *device[T]
	op      backend.MatMul
	parts   int
	drivers []gemm.Driver[T]
}

func (d *device[T]) MatMul(op backend.MatMul) {
	if d.driver.Threads(op.M, op.K, op.N) > op.Count { // a few large products, of which each is shared
		for i := range op.Count {
			p := productOf[T](&op, i)
			d.note(d.driver.Multiply(&p))
		}
		return
	}
	s := &d.matMulShares
	s.device, s.op, s.parts = d, op, min(d.driver.Threads(op.Count*op.M, op.K, op.N), op.Count)
	for len(s.drivers) < s.parts {
		s.drivers = append(s.drivers, gemm.NewDriver(d.kernels, d.watch))
	}
	d.note(parallel.For(s.parts, s))
	s.op = backend.MatMul{}
}

func (s *matMulShares[T]) Run(part int) {
	op := &s.op
	first, end := op.Count*part/s.parts, op.Count*(part+1)/s.parts
	p, tiny := productOf[T](op, first), int64(op.M)*int64(op.K)*int64(op.N) <= tinyProduct
	for range end - first {
		if tiny {
			s.device.watch.Poll()
			multiplyTiny(&p)
		} else {
			s.drivers[part].MultiplyAlone(&p)
		}
		p.A.Data, p.B.Data, p.C = p.A.Data[op.M*op.K:], p.B.Data[op.K*op.N:], p.C[op.M*op.N:]
	}
}

// productOf returns the i-th product. Its slices extend over the later products' operands.
func productOf[T rltools.Float](op *backend.MatMul, i int) gemm.Product[T] {
	matrix := func(b backend.Buffer, rows, columns int, transposed bool) gemm.Matrix[T] {
		data := backend.Host[T](b)[i*rows*columns:]
		if transposed {
			return gemm.RowMajor(data, rows).Transposed()
		}
		return gemm.RowMajor(data, columns)
	}
	return gemm.Product[T]{
		M: op.M, N: op.N, K: op.K,
		A: matrix(op.A, op.M, op.K, op.TransposeA), B: matrix(op.B, op.K, op.N, op.TransposeB),
		C: backend.Host[T](op.Y)[i*op.M*op.N:], CStride: op.N,
	}
}

func multiplyTiny[T rltools.Float](p *gemm.Product[T]) {
	a, b := p.A, p.B
	for i := range p.M {
		for j := range p.N {
			var sum T
			for k := range p.K {
				sum += a.Data[i*a.RowStride+k*a.ColumnStride] * b.Data[k*b.RowStride+j*b.ColumnStride]
			}
			p.C[i*p.N+j] = sum
		}
	}
}
