package cuda

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/emulator"
)

// Just enough work for cuBLAS on a GPU of one multiprocessor.
var blasCase = affineCase{131, 99, 82, rltools.Tanh, withAll}

func TestLargeProductsMatchThroughBLAS(t *testing.T) {
	d := withMultiprocessors(t, 1)
	if onHardware() && !d.hasBLAS() {
		t.Skip("cuBLAS is not installed")
	}
	require.True(t, d.suitsBLAS(denseProduct(&denseForm, blasCase.rows, blasCase.out, blasCase.in)))
	blasCase.compare(t)
	c := blasCase
	c.f, c.operands = rltools.Identity, withDX|withDWeights
	c.compare(t)
}

// The verdict lasts as long as the process, so each state of the library gets a process of its own.
func TestBLASIsUsedOnlyIfItAgrees(t *testing.T) {
	needEmulator(t)
	for name, state := range map[string]string{"right": "", "wrong": "wrong", "missing": "missing"} {
		t.Run(name, func(t *testing.T) {
			alone(t, func() { checkUseOfBLAS(t, state == "") }, "CUDA_EMULATOR_BLAS="+state)
		})
	}
}

func checkUseOfBLAS(t *testing.T, used bool) {
	d := withMultiprocessors(t, 1)
	queued := allocated(t, d, 1)
	d.Fill(queued.Buffer, 1)
	require.Equal(t, used, d.suitsBLAS(denseProduct(&denseForm, blasCase.rows, blasCase.out, blasCase.in)))
	require.Len(t, d.launches, 1, "the check leaves the pass alone")
	require.NoError(t, d.Finish())
	d.Free(queued)

	before := emulator.Read().BLASCalls
	blasCase.compare(t)
	require.EqualValues(t, given(used, 3), emulator.Read().BLASCalls-before)
}
