package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
	"hyperdrone/rltools/cpu/internal/kernel"
)

// stepBlock gathers a few steps of a band: what entered each projection, followed by a column of
// ones that sums the biases' gradient, and the gradient of what left it.
type stepBlock[T rltools.Float] struct {
	rows                  int
	x, h, dGates, dHidden gemm.Matrix[T]
}

// partSums is one part's share of the gradients of the parameters. Those not wanted are nil.
type partSums[T rltools.Float] struct {
	input, hidden []T // the weights, then the biases
	initial       [2][]T
}

func (d *device[T]) SequenceBackward(op backend.Sequence, gradients backend.SequenceGradients) bool {
	s := d.planSequence(&op)
	if s == nil {
		return false
	}
	defer s.release()
	s.d = gradients
	if err := s.carveBackward(); err != nil {
		d.note(err)
		return true
	}
	if !s.d.X.Empty() {
		s.lanes[0].Pack(&s.input, gemm.RowMajor(backend.Host[T](op.Input.Weights), s.width).Transposed(), s.width, op.In, false)
	}
	s.lanes[0].Pack(&s.hidden, gemm.RowMajor(backend.Host[T](op.Hidden.Weights), s.width).Transposed(), s.width, op.Units, false)
	d.note(parallel.For(s.parts, (*sequenceBackward[T])(s)))
	for i := range s.parts {
		sums := &s.lanes[i].sums
		s.addSums(s.d.Input.Weights, sums.input, 0)
		s.addSums(s.d.Input.Biases, sums.input, op.In*s.width)
		s.addSums(s.d.Hidden.Weights, sums.hidden, 0)
		s.addSums(s.d.Hidden.Biases, sums.hidden, op.Units*s.width)
		s.addSums(s.d.Initial[0], sums.initial[0], 0)
		s.addSums(s.d.Initial[1], sums.initial[1], 0)
	}
	return true
}

func (s *sequenceWork[T]) addSums(gradient backend.Buffer, sums []T, from int) {
	if !gradient.Empty() {
		s.device.kernels.Blend(backend.Host[T](gradient), sums[from:][:gradient.Len()], 1, 1)
	}
}

func (s *sequenceWork[T]) carveBackward() error {
	x, h, gates := gemm.OddLines(s.In+1), gemm.OddLines(s.Units+1), gemm.OddLines(s.width)
	// A long block makes fewer passes over the sums, but a short one may fit the cache beside them and the weights.
	room := (cachedElements - 2*(s.In+s.Units)*s.width) / (x + h + 2*gates)
	if s.blockRows = 2 * maxBandRows; s.prefetches && room >= maxBandRows && room < s.blockRows {
		s.blockRows = maxBandRows
	}
	rows := s.blockRows*(x+h+2*gates) + 2*backend.Align(s.bandRows*s.Units)
	sums := backend.Align((s.In+1)*s.width) + backend.Align((s.Units+1)*s.width) + 2*backend.Align(s.Units)
	if err := s.values.reset(s.parts, rows+sums); err != nil {
		return err
	}
	matrix := func(stride int) gemm.Matrix[T] { return gemm.RowMajor(s.values.take(s.blockRows*stride), stride) }
	for i := range s.parts {
		l := &s.lanes[i]
		l.block = stepBlock[T]{x: matrix(x), h: matrix(h), dGates: matrix(gates), dHidden: matrix(gates)}
		if s.Cell == backend.LSTM { // its projections are only summed
			l.block.dHidden = l.block.dGates
		}
		l.dState = [2][]T{s.values.take(s.bandRows * s.Units), s.values.take(s.bandRows * s.Units)}
	}
	takeFor := func(n int, p backend.Projection) []T {
		if p.Weights.Empty() && p.Biases.Empty() {
			return nil
		}
		return s.values.take(n)
	}
	for i := range s.parts {
		s.lanes[i].sums = partSums[T]{
			takeFor((s.In+1)*s.width, s.d.Input), takeFor((s.Units+1)*s.width, s.d.Hidden),
			[2][]T{s.values.take(s.Units), s.values.take(s.Units)},
		}
	}
	return nil
}

// sequenceBackward is a sequenceWork as a parallel.Task.
type sequenceBackward[T rltools.Float] sequenceWork[T]

func (b *sequenceBackward[T]) Run(part int) {
	s := (*sequenceWork[T])(b)
	l := &s.lanes[part]
	for row := range s.blockRows {
		l.block.x.Data[row*l.block.x.RowStride+s.In], l.block.h.Data[row*l.block.h.RowStride+s.Units] = 1, 1
	}
	for _, sum := range [...][]T{l.sums.input, l.sums.hidden, l.sums.initial[0], l.sums.initial[1]} {
		clear(sum)
	}
	s.eachBand(part, func(b band) { s.backward(l, b) })
}

func (s *sequenceWork[T]) backward(l *lane[T], b band) {
	d, block, sums, size := s.device, &l.block, &l.sums, b.rows*s.Units
	clear(l.dState[0])
	clear(l.dState[1])
	for t := s.Steps - 1; t >= 0; t-- {
		step, next := band{t*s.Batch + b.first, b.rows}, band{max(t-1, 0)*s.Batch + b.first, b.rows}
		dGates, dHidden := block.next(block.dGates), block.next(block.dHidden)
		s.cellBackward(l, step, dGates, dHidden)
		if s.prefetches {
			l.Fetch(rowsOf[T](step, s.X, s.In), rowsOf[T](step, s.d.X, s.In), rowsOf[T](next, s.Saved, s.Units), rowsOf[T](next, s.d.Y, s.Units))
		}
		l.Multiply(l.dState[0], b.rows, dHidden, &s.hidden, nil, s.Cell != backend.LSTM)
		for i := range s.states {
			d.ResetRowsBackward(backend.Wrap(l.dState[i][:size]), backend.Wrap(sums.initial[i]), step.of(s.Reset, 1), s.Units)
		}
		if !s.d.X.Empty() {
			var rectified []T
			if s.d.ThroughReLU {
				rectified = rowsOf[T](step, s.X, s.In)
			}
			if s.prefetches {
				l.Fetch(rowsOf[T](next, s.Gates, s.width), rowsOf[T](next, s.History[s.states-1], s.Units))
			}
			l.MultiplyThroughReLU(rowsOf[T](step, s.d.X, s.In), b.rows, dGates, &s.input, rectified)
		}
		if sums.input == nil && sums.hidden == nil {
			continue
		}
		s.gather(block.next(block.x), step, s.X, s.In)
		s.gather(block.next(block.h), step, s.History[0], s.Units)
		if block.rows += b.rows; t > 0 && block.rows+b.rows <= s.blockRows {
			continue
		}
		if sums.hidden != nil {
			l.Add(sums.hidden, s.Units+1, s.width, block.rows, block.h.Transposed(), block.dHidden, false)
		}
		if sums.input != nil {
			l.Add(sums.input, s.In+1, s.width, block.rows, block.x.Transposed(), block.dGates, true)
		}
		block.rows = 0
	}
}

// next returns the rows of m that follow those gathered.
func (b *stepBlock[T]) next(m gemm.Matrix[T]) gemm.Matrix[T] {
	return gemm.RowMajor(m.Data[b.rows*m.RowStride:], m.RowStride)
}

func (s *sequenceWork[T]) gather(dst gemm.Matrix[T], step band, src backend.Buffer, width int) {
	s.device.kernels.Copy(kernel.Move[T]{
		Rows: step.rows, Columns: width, Dst: &dst.Data[0], DstStride: dst.RowStride, Src: startOf[T](step, src, width), SrcStride: width,
	})
}

func startOf[T rltools.Float](b band, matrix backend.Buffer, width int) *T {
	return backend.First[T](b.of(matrix, width), b.rows*width)
}

func (s *sequenceWork[T]) cellBackward(l *lane[T], step band, dGates, dHidden gemm.Matrix[T]) {
	gates, saved, dy := startOf[T](step, s.Gates, s.width), startOf[T](step, s.Saved, s.Units), startOf[T](step, s.d.Y, s.Units)
	previous, gap := startOf[T](step, s.History[s.states-1], s.Units), dGates.RowStride-s.width
	if s.Cell == backend.LSTM {
		s.device.kernels.LSTMBackward(kernel.LSTMBackward[T]{
			Rows: step.rows, Units: s.Units, Gap: gap, Gates: gates, Previous: previous, CellTanh: saved,
			DY: dy, DState: &l.dState[0][0], DCell: &l.dState[1][0], DGates: &dGates.Data[0],
		})
		return
	}
	s.device.kernels.GRUBackward(kernel.GRUBackward[T]{
		Rows: step.rows, Units: s.Units, Gap: gap, Gates: gates, HiddenN: saved, Previous: previous,
		DY: dy, DState: &l.dState[0][0], DGates: &dGates.Data[0], DHidden: &dHidden.Data[0],
	})
}
