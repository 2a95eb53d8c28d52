package cpu

import (
	"hyperdrone/internal/backend"
	"hyperdrone/internal/parallel"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/gemm"
)

// The rows of a batch are independent, so a thread takes a band of them through the whole sequence, with
// the weights packed once and a step's gates in its cache.

const (
	// minSequenceBatch is the rows that fill a tile of a product.
	minSequenceBatch = 6
	// Packing the weights is worthwhile from minSequenceSteps steps, with minSequenceRows rows in all.
	minSequenceSteps, minSequenceRows = 3, 192
	// minBandWork is the fewest multiply-adds worth starting a step's products for.
	minBandWork      = 32 << 10
	maxInputsPerUnit = 8
	// maxSequenceWeights bounds the packed weights, and the gradients that each thread sums for itself.
	maxSequenceWeights = 1 << 19
	maxBandRows        = 64
	// cachedElements is what stays in the second-level cache while other data passes through.
	cachedElements = 96 << 10
)

var _ backend.Sequencer = (*device[float32])(nil)

// sequenceWork is the working memory of whole sequences, and the one that is running.
type sequenceWork[T rltools.Float] struct {
	device *device[T] // parts may call only those of its operations that keep nothing in it
	backend.Sequence
	d               backend.SequenceGradients
	width, states   int // of all the gates, and how many parts the state has
	parts, bandRows int
	blockRows       int  // gathered before they are added to the weights' gradients
	prefetches      bool // because a thread's steps do not stay in its cache

	input, hidden gemm.Panels[T]
	values        arena[T]
	lanes         []lane[T]
}

// lane is the working memory of one part.
type lane[T rltools.Float] struct {
	gemm.Repeater[T]
	gates, hidden, saved []T
	block                stepBlock[T]
	dState               [2][]T
	sums                 partSums[T]
	_                    [64]byte // keeps the next lane off this one's cache lines
}

// planSequence returns nil if the sequence is better run step by step.
func (d *device[T]) planSequence(op *backend.Sequence) *sequenceWork[T] {
	width, rows := op.Input.Biases.Len(), op.Steps*op.Batch
	weights, threads := (op.In+op.Units)*width, d.driver.Threads(rows, op.In+op.Units, width)
	switch {
	case op.Batch < minSequenceBatch, op.Steps < minSequenceSteps, rows < minSequenceRows, weights > maxSequenceWeights:
		return nil
	case threads == 1 && min(op.Batch, maxBandRows)*weights < minBandWork:
		return nil
	case op.In > maxInputsPerUnit*op.Units: // nearly all the work is in products over the whole sequence
		return nil
	case d.driver.Threads(op.Batch, op.Units, width) > op.Batch/minSequenceBatch: // more threads can share a step
		return nil
	}
	s := &d.sequence
	s.device, s.Sequence, s.width, s.states = d, *op, width, 1
	if op.Cell == backend.LSTM {
		s.states = 2
	}
	s.parts = min(threads, op.Batch/minSequenceBatch)
	s.bandRows = min(maxBandRows, (op.Batch+s.parts-1)/s.parts)
	s.prefetches = s.bandRows >= 2*minSequenceBatch && rows*width/s.parts > cachedElements
	for len(s.lanes) < s.parts {
		s.lanes = append(s.lanes, lane[T]{Repeater: gemm.NewRepeater(d.kernels, d.watch)})
	}
	return s
}

// eachBand visits the rows of a part.
func (s *sequenceWork[T]) eachBand(part int, visit func(band)) {
	first, end := s.Batch*part/s.parts, s.Batch*(part+1)/s.parts
	for bands := (end - first + s.bandRows - 1) / s.bandRows; bands > 0; bands-- {
		rows := (end - first) / bands
		visit(band{first, rows})
		first += rows
	}
}

// release drops the references to the operands, which the caller may free.
func (s *sequenceWork[T]) release() {
	s.Sequence, s.d = backend.Sequence{}, backend.SequenceGradients{}
}

// band is some rows of a matrix, which may be left out.
type band struct{ first, rows int }

func (b band) of(matrix backend.Buffer, width int) backend.Buffer {
	if matrix.Empty() {
		return matrix
	}
	return matrix.Slice(b.first*width, b.rows*width)
}

func rowsOf[T rltools.Float](b band, matrix backend.Buffer, width int) []T {
	return optional[T](b.of(matrix, width), b.rows*width)
}

func (d *device[T]) Sequence(op backend.Sequence) bool {
	s := d.planSequence(&op)
	if s == nil {
		return false
	}
	defer s.release()
	if err := s.values.reset(3*s.parts, s.bandRows*s.width); err != nil {
		d.note(err)
		return true
	}
	for i := range s.parts {
		l := &s.lanes[i]
		l.gates, l.hidden, l.saved = s.values.take(s.bandRows*s.width), s.values.take(s.bandRows*s.width), s.values.take(s.bandRows*s.Units)
	}
	zeros := s.lanes[0].Skips(op.Steps*op.Batch, s.width, op.In, gemm.RowMajor(backend.Host[T](op.X), op.In))
	s.lanes[0].Pack(&s.input, gemm.RowMajor(backend.Host[T](op.Input.Weights), s.width), op.In, s.width, zeros)
	s.lanes[0].Pack(&s.hidden, gemm.RowMajor(backend.Host[T](op.Hidden.Weights), s.width), op.Units, s.width, false)
	d.note(parallel.For(s.parts, (*sequenceForward[T])(s)))
	return true
}

// sequenceForward is a sequenceWork as a parallel.Task.
type sequenceForward[T rltools.Float] sequenceWork[T]

func (f *sequenceForward[T]) Run(part int) {
	s := (*sequenceWork[T])(f)
	s.eachBand(part, func(b band) { s.forward(&s.lanes[part], b) })
}

func (s *sequenceWork[T]) forward(l *lane[T], b band) {
	d, units := s.device, s.Units
	state := [2]backend.Buffer{b.of(s.State[0], units), b.of(s.State[1], units)}
	left, hidden := state, backend.Wrap(l.hidden)
	gates, saved := backend.Wrap(l.gates), backend.Wrap(l.saved)
	for t := range s.Steps {
		step, entering := band{t*s.Batch + b.first, b.rows}, state
		if !s.Gates.Empty() {
			gates, saved = step.of(s.Gates, s.width), step.of(s.Saved, units)
			entering = [2]backend.Buffer{step.of(s.History[0], units), step.of(s.History[1], units)}
		}
		for i := range s.states {
			d.ResetRows(entering[i], left[i], s.Initial[i], step.of(s.Reset, 1))
		}
		x, h := gemm.RowMajor(backend.Host[T](step.of(s.X, s.In)), s.In), gemm.RowMajor(backend.Host[T](entering[0]), units)
		l.Multiply(backend.Host[T](gates), b.rows, x, &s.input, backend.Host[T](s.Input.Biases), false)
		if next := (band{step.first + s.Batch, b.rows}); s.prefetches && t+1 < s.Steps {
			l.Fetch(rowsOf[T](step, s.Y, units), rowsOf[T](step, s.Saved, units), rowsOf[T](next, s.X, s.In),
				rowsOf[T](next, s.History[0], units), rowsOf[T](next, s.History[1], units), rowsOf[T](next, s.Gates, s.width))
		}
		l.Multiply(l.hidden, b.rows, h, &s.hidden, backend.Host[T](s.Hidden.Biases), false)
		if left[0] = step.of(s.Y, units); s.Cell == backend.LSTM {
			d.LSTMCell(backend.LSTMCell{
				Rows: b.rows, Units: units, Gates: gates, Hidden: hidden, Previous: entering[1], Cell: state[1], Next: left[0], CellTanh: saved,
			})
		} else {
			d.GRUCell(backend.GRUCell{
				Rows: b.rows, Units: units, Fast: s.Cell == backend.FastGRU,
				Gates: gates, Hidden: hidden, Previous: entering[0], Next: left[0], HiddenN: saved,
			})
		}
	}
	copy(backend.Host[T](state[0]), backend.Host[T](left[0]))
}
