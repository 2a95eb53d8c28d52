package cpu

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// sequenceCase is a Sequence with random operands and room for every result.
type sequenceCase struct {
	backend.Sequence
	d             backend.SequenceGradients
	width, states int
}

func newSequenceCase(op backend.Sequence, random, blank func(n int) backend.Buffer) sequenceCase {
	c := sequenceCase{Sequence: op, width: 3 * op.Units, states: 1}
	if op.Cell == backend.LSTM {
		c.width, c.states = 4*op.Units, 2
	}
	rows := op.Steps * op.Batch
	projection := func(in int) backend.Projection {
		return backend.Projection{Weights: random(in * c.width), Biases: random(c.width)}
	}
	c.Input, c.Hidden, c.d.Input, c.d.Hidden = projection(op.In), projection(op.Units), projection(op.In), projection(op.Units)
	c.X, c.d.X, c.Y, c.d.Y = random(rows*op.In), blank(rows*op.In), blank(rows*op.Units), random(rows*op.Units)
	c.Gates, c.Saved = blank(rows*c.width), blank(rows*op.Units)
	for i := range c.states {
		c.Initial[i], c.d.Initial[i] = random(op.Units), random(op.Units)
		c.State[i], c.History[i] = random(op.Batch*op.Units), blank(rows*op.Units)
	}
	return c
}

func (c *sequenceCase) results() []backend.Buffer {
	return []backend.Buffer{
		c.Y, c.State[0], c.State[1], c.Gates, c.History[0], c.History[1], c.Saved,
		c.d.X, c.d.Input.Weights, c.d.Input.Biases, c.d.Hidden.Weights, c.d.Hidden.Biases, c.d.Initial[0], c.d.Initial[1],
	}
}

// stepByStep runs both passes on the device's other operations.
func (c *sequenceCase) stepByStep(r *rig) {
	step, wide, lstm := c.Batch*c.Units, c.Batch*c.width, c.Cell == backend.LSTM
	hidden := r.blank(wide)
	r.Affine(backend.Affine{Rows: c.Steps * c.Batch, In: c.In, Out: c.width, X: c.X, Weights: c.Input.Weights, Biases: c.Input.Biases, Y: c.Gates})
	for t := range c.Steps {
		for i := range c.states {
			r.ResetRows(c.History[i].Block(t, step), c.State[i], c.Initial[i], c.Reset.Block(t, c.Batch))
		}
		gates, previous, saved := c.Gates.Block(t, wide), c.History[c.states-1].Block(t, step), c.Saved.Block(t, step)
		r.Affine(backend.Affine{Rows: c.Batch, In: c.Units, Out: c.width, X: c.History[0].Block(t, step), Weights: c.Hidden.Weights, Biases: c.Hidden.Biases, Y: hidden})
		if lstm {
			r.LSTMCell(backend.LSTMCell{Rows: c.Batch, Units: c.Units, Gates: gates, Hidden: hidden, Previous: previous, Cell: c.State[1], Next: c.State[0], CellTanh: saved})
		} else {
			r.GRUCell(backend.GRUCell{Rows: c.Batch, Units: c.Units, Fast: c.Cell == backend.FastGRU, Gates: gates, Hidden: hidden, Previous: previous, Next: c.State[0], HiddenN: saved})
		}
		r.Copy(c.Y.Block(t, step), c.State[0])
	}
	dState, dGates, dHidden := [2]backend.Buffer{r.place(make([]float64, step)...), r.place(make([]float64, step)...)}, r.blank(wide), hidden
	for t := c.Steps - 1; t >= 0; t-- {
		gates, previous, saved, dy := c.Gates.Block(t, wide), c.History[c.states-1].Block(t, step), c.Saved.Block(t, step), c.d.Y.Block(t, step)
		if lstm {
			dHidden = dGates
			r.LSTMCellBackward(backend.LSTMCellBackward{Rows: c.Batch, Units: c.Units, Gates: gates, Previous: previous, CellTanh: saved, DY: dy, DState: dState[0], DCell: dState[1], DGates: dGates})
		} else {
			r.GRUCellBackward(backend.GRUCellBackward{Rows: c.Batch, Units: c.Units, Gates: gates, HiddenN: saved, Previous: previous, DY: dy, DState: dState[0], DGates: dGates, DHidden: dHidden})
		}
		r.AffineBackward(backend.AffineBackward{
			Rows: c.Batch, In: c.Units, Out: c.width, X: c.History[0].Block(t, step), Weights: c.Hidden.Weights,
			DY: dHidden, DX: dState[0], AddDX: !lstm, DWeights: c.d.Hidden.Weights, DBiases: c.d.Hidden.Biases,
		})
		r.AffineBackward(backend.AffineBackward{
			Rows: c.Batch, In: c.In, Out: c.width, X: c.X.Block(t, c.Batch*c.In), Weights: c.Input.Weights,
			DY: dGates, DX: c.d.X.Block(t, c.Batch*c.In), DWeights: c.d.Input.Weights, DBiases: c.d.Input.Biases,
		})
		for i := range c.states {
			r.ResetRowsBackward(dState[i], c.d.Initial[i], c.Reset.Block(t, c.Batch), c.Units)
		}
	}
}

func TestSequenceMatchesItsSteps(t *testing.T) {
	shapes := []backend.Sequence{
		{Steps: 3, Batch: 64, In: 1, Units: 13}, {Steps: 28, Batch: 7, In: 20, Units: 35},
		{Steps: 5, Batch: 131, In: 77, Units: 45}, {Steps: 11, Batch: 19, In: 300, Units: 91}, {Steps: 3, Batch: 500, In: 9, Units: 16},
		{Steps: 25, Batch: 64, In: 64, Units: 64}, // long enough to prefetch
	}[:pick(1, 6)]
	setThreads(t, 3)
	eachDevice(t, func(r *rig) {
		for n, shape := range shapes {
			for shape.Cell = range backend.LSTM + 1 {
				r.each(func() { checkSequence(r, shape, (n+int(shape.Cell))%3 != 1) })
			}
		}
	})
}

func checkSequence(r *rig, shape backend.Sequence, resets bool) {
	if resets {
		flags := make([]bool, shape.Steps*shape.Batch)
		for i := range flags {
			flags[i] = r.random.IntN(5) == 0
		}
		shape.Reset = r.mask(flags...)
	}
	var drawn [][]float64
	got := newSequenceCase(shape, func(n int) backend.Buffer {
		b, values := r.uniform(n, -0.3, 0.3)
		drawn = append(drawn, values)
		return b
	}, r.blank)
	want := newSequenceCase(shape, func(int) backend.Buffer {
		defer func() { drawn = drawn[1:] }()
		return r.place(drawn[0]...)
	}, r.blank)
	if shape.In > 32 { // zeros may be skipped
		r.Activate(rltools.ReLU, got.X, got.X)
		r.Activate(rltools.ReLU, want.X, want.X)
	}
	want.stepByStep(r)
	if got.d.ThroughReLU = shape.In > 32 && resets; got.d.ThroughReLU {
		r.ActivateBackward(rltools.ReLU, want.d.X, want.d.X, want.X)
	}

	// An evaluation comes first, on a copy of the state.
	device, evaluation := r.Device.(backend.Sequencer), got.Sequence
	evaluation.Gates, evaluation.History, evaluation.Saved, evaluation.Y = backend.Buffer{}, [2]backend.Buffer{}, backend.Buffer{}, r.blank(got.Y.Len())
	for i := range got.states {
		evaluation.State[i] = r.place(r.read(got.State[i])...)
	}
	require.True(r.t, device.Sequence(evaluation))
	require.True(r.t, device.Sequence(got.Sequence))
	require.True(r.t, device.SequenceBackward(got.Sequence, backend.SequenceGradients{Y: got.d.Y}))
	require.True(r.t, device.SequenceBackward(got.Sequence, got.d))
	r.expectExactly("evaluation", evaluation.Y, r.read(got.Y)...)
	for n, result := range got.results() {
		if !result.Empty() {
			values := r.read(want.results()[n])
			require.False(r.t, slices.ContainsFunc(values, math.IsNaN))
			largest := max(slices.Max(values), -slices.Min(values))
			what := fmt.Sprintf("result %d of cell %d with %d units", n, shape.Cell, shape.Units)
			r.expect(what, result, 32, func(i int) (float64, float64) { return values[i], largest })
		}
	}
	if shape.Batch > maxBandRows && shape.Cell == backend.GRU && r.dtype == rltools.Float32 {
		require.Zero(r.t, testing.AllocsPerRun(2, func() {
			device.Sequence(got.Sequence)
			device.SequenceBackward(got.Sequence, got.d)
		}))
	}
}

// An infinite weight must not hide behind the zeros that are skipped.
func TestSequenceMultipliesZeroByInfinity(t *testing.T) {
	if testing.Short() {
		t.Skip("too large to emulate")
	}
	eachDevice(t, func(r *rig) {
		zeros := func(n int) backend.Buffer { return r.place(make([]float64, n)...) }
		c := newSequenceCase(backend.Sequence{Steps: 3, Batch: 64, In: 70, Units: 48}, zeros, r.blank)
		r.Fill(c.Input.Weights.Slice(69*c.width+100, 1), math.Inf(1))
		require.True(r.t, r.Device.(backend.Sequencer).Sequence(c.Sequence))
		require.True(r.t, math.IsNaN(r.read(c.Y)[100%c.Units]))
	})
}

func BenchmarkSequence(b *testing.B) {
	for cell, name := range map[backend.Cell]string{backend.GRU: "gru", backend.LSTM: "lstm"} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/threads=%d", name, threads), func(b *testing.B) {
				d := newBench(b, threads)
				small := func(n int) backend.Buffer {
					x := d.noise(n)
					d.Blend(x, 0.05, x, 0.05)
					return x
				}
				c := newSequenceCase(backend.Sequence{Cell: cell, Steps: 64, Batch: 64, In: 64, Units: 64}, small, d.noise)
				d.Activate(rltools.ReLU, c.X, c.X)
				device := d.Device.(backend.Sequencer)
				fastest(b, "forward", func() { device.Sequence(c.Sequence) })
				fastest(b, "backward", func() { device.SequenceBackward(c.Sequence, c.d) })
			})
		}
	}
}
