package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
)

const (
	// minShareRows is the fewest rows worth another thread, since each thread's gradient has to be added
	// to the others.
	minShareRows = 64
	// maxShareElements bounds those gradients together.
	maxShareElements = 2 << 20
)

func (d *device[T]) AffineBackward(op backend.AffineBackward) {
	parts := d.driver.Threads(op.Rows, op.In, op.Out)
	if parts > 1 && op.Rows >= parts*minShareRows && (parts-1)*op.In*op.Out <= maxShareElements {
		d.backwardByRows(&op, parts)
		return
	}
	var dWeights, dx gemm.Product[T]
	d.gradientProducts(&op, &dWeights, &dx)
	if dWeights.C != nil {
		d.note(d.driver.Multiply(&dWeights))
	}
	if dx.C != nil {
		d.note(d.driver.Multiply(&dx))
	}
}

// FusesReLU implements backend.ReLUFuser.
func (d *device[T]) FusesReLU() {}

// gradientProducts computes dz and describes the products that follow from it. One that is not wanted is left alone.
func (d *device[T]) gradientProducts(op *backend.AffineBackward, dWeights, dx *gemm.Product[T]) {
	dz := d.throughActivation(op)
	if !op.DWeights.Empty() {
		*dWeights = gemm.Product[T]{
			M: op.In, N: op.Out, K: op.Rows,
			A:          gemm.RowMajor(backend.Host[T](op.X), op.In).Transposed(),
			B:          gemm.RowMajor(dz, op.Out),
			C:          backend.Host[T](op.DWeights),
			CStride:    op.Out,
			Accumulate: true,
		}
	}
	if !op.DX.Empty() {
		*dx = gemm.Product[T]{
			M: op.Rows, N: op.In, K: op.Out,
			A:          gemm.RowMajor(dz, op.Out),
			B:          gemm.RowMajor(backend.Host[T](op.Weights), op.Out).Transposed(),
			C:          backend.Host[T](op.DX),
			CStride:    op.In,
			Accumulate: op.AddDX,
		}
		if op.ThroughReLU {
			dx.Rectified = operand[T](op.X, op.Rows*op.In)
		}
	}
}

// rowShares is a backward pass in which each thread keeps the rows that it had in the forward pass,
// so that only weights and their gradients pass between the caches.
type rowShares[T rltools.Float] struct {
	device  *device[T]
	op      backend.AffineBackward
	parts   int
	drivers []gemm.Driver[T]
	room    arena[T]
	// gradients holds those of every part but the first, which adds to op's.
	gradients []shareGradients[T]
}

type shareGradients[T rltools.Float] struct{ weights, biases []T }

func (d *device[T]) backwardByRows(op *backend.AffineBackward, parts int) {
	s := &d.rowShares
	weights, biases := len(optional[T](op.DWeights, op.In*op.Out)), len(optional[T](op.DBiases, op.Out))
	if err := s.room.reset(parts-1, backend.Align(weights)+biases); err != nil {
		d.note(err)
		return
	}
	for len(s.drivers) < parts {
		s.drivers = append(s.drivers, gemm.NewDriver(d.kernels, d.watch))
	}
	s.device, s.op, s.parts, s.gradients = d, *op, parts, s.gradients[:0]
	for range parts - 1 {
		s.gradients = append(s.gradients, shareGradients[T]{s.room.take(weights), s.room.take(biases)})
	}
	d.note(parallel.For(parts, s))
	s.parts = stretches(weights)
	d.note(parallel.For(s.parts, (*shareSum[T])(s)))
	s.op = backend.AffineBackward{}
}

func (s *rowShares[T]) Run(part int) {
	op := s.op
	first := op.Rows * part / s.parts
	op.Rows = op.Rows*(part+1)/s.parts - first
	rows := band{first, op.Rows}
	op.DY, op.DX = rows.of(op.DY, op.Out), rows.of(op.DX, op.In)
	if !op.DWeights.Empty() || op.ThroughReLU {
		op.X = rows.of(op.X, op.In)
	}
	if op.Activation != rltools.Identity {
		op.Saved, op.Scratch = rows.of(op.Saved, op.Out), rows.of(op.Scratch, op.Out)
	}
	if part > 0 {
		own := &s.gradients[part-1]
		clear(own.biases)
		op.DWeights, op.DBiases = backend.Wrap(own.weights), backend.Wrap(own.biases)
	}
	var dWeights, dx gemm.Product[T]
	s.device.gradientProducts(&op, &dWeights, &dx)
	if dWeights.C != nil {
		dWeights.Accumulate = part == 0
		s.drivers[part].MultiplyAlone(&dWeights)
	}
	if dx.C != nil {
		s.drivers[part].MultiplyAlone(&dx)
	}
}

// shareSum adds up the threads' gradients, always in the same order.
type shareSum[T rltools.Float] rowShares[T]

func (s *shareSum[T]) Run(part int) {
	for _, g := range s.gradients {
		if from, to := stretchOf(len(g.weights), part, s.parts); from < to {
			s.device.kernels.Blend(backend.Host[T](s.op.DWeights)[from:to], g.weights[from:to], 1, 1)
		}
		if part == 0 && len(g.biases) > 0 {
			s.device.kernels.Blend(operand[T](s.op.DBiases, len(g.biases)), g.biases, 1, 1)
		}
	}
}
