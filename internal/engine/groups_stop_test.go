package engine

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/interrupt"
	"hyperdrone/rltools"
)

var interruptWord atomic.Uint32

func init() { interrupt.Connect(&interruptWord, func() bool { return true }) }

// stopper is a device on which Ctrl-C arrives just before a chosen convolution or normalisation.
type stopper struct {
	backend.Device
	left int
}

func (s *stopper) count() {
	if s.left--; s.left == 0 {
		interruptWord.Or(interrupt.Requested)
	}
}

func (s *stopper) Conv(op backend.Conv)                 { s.count(); s.Device.Conv(op) }
func (s *stopper) ConvBackward(op backend.ConvBackward) { s.count(); s.Device.ConvBackward(op) }
func (s *stopper) Normalize(op backend.Normalize, y, pre backend.Buffer) {
	s.count()
	s.Device.Normalize(op, y, pre)
}

// stopAtEachOperation stops a call one operation later each time, until it gets to its end.
func stopAtEachOperation(t *testing.T, m *Model, call func() error, afterStop func()) {
	s := &stopper{Device: m.device}
	for n := range m.tape.calls {
		m.tape.calls[n].Device = s
	}
	for at := 1; ; at++ {
		s.left = at
		interruptWord.Store(interrupt.Watched)
		err := call()
		stopped := interruptWord.Swap(0)&interrupt.Stopped != 0
		s.left = 0
		if !stopped {
			require.NoError(t, err)
			require.Greater(t, at, 3)
			return
		}
		require.Error(t, err)
		afterStop()
	}
}

func TestPassesThatAreStoppedBetweenGroupsCanBeRepeated(t *testing.T) {
	const rows = 9
	for name, layer := range groupedModels() {
		t.Run(name, func(t *testing.T) {
			m, calm := withGroups(t, layer, 250), withGroups(t, layer, 250)
			out := m.OutputShape()
			x, dy := randomTensor(1, rows, image), randomTensor(2, rows, out)
			y, wantY, dx, wantDX := randomTensor(3, rows, out), randomTensor(4, rows, out), randomTensor(5, rows, image), randomTensor(6, rows, image)
			require.NoError(t, calm.Forward(wantY, nil, x))
			require.NoError(t, calm.BackwardFull(dy, nil, wantDX))
			wantValues, wantGradients := calm.Flat()
			values, gradients := m.Flat()
			before := slices.Clone(values.Float64())

			m.makeTape()
			stopAtEachOperation(t, m, func() error { return m.Forward(y, nil, x) }, func() {
				require.Equal(t, before, values.Float64(), "the running statistics")
				require.ErrorIs(t, m.Output(y), rltools.ErrCallOrder)
				require.ErrorIs(t, m.Backward(dy, nil), rltools.ErrCallOrder)
			})
			require.Equal(t, wantY.Float64(), y.Float64())
			require.Equal(t, wantValues.Float64(), values.Float64())

			outputIsKept := func() {
				clear(y.Float64())
				require.NoError(t, m.Output(y))
				require.Equal(t, wantY.Float64(), y.Float64())
			}
			stopAtEachOperation(t, m, func() error { return m.BackwardInput(dy, nil, dx) }, outputIsKept)
			require.Equal(t, wantDX.Float64(), dx.Float64())
			require.False(t, m.partial)

			clear(dx.Float64())
			stopAtEachOperation(t, m, func() error { return m.BackwardFull(dy, nil, dx) }, func() {
				outputIsKept()
				require.True(t, m.partial, "an optimizer must refuse these gradients")
				require.NoError(t, m.ZeroGradient())
			})
			require.Equal(t, wantDX.Float64(), dx.Float64())
			require.Equal(t, wantGradients.Float64(), gradients.Float64())
			require.Equal(t, randomTensor(2, rows, out).Float64(), dy.Float64())
		})
	}
}
