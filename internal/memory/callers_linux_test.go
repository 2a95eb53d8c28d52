package memory_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/layers"
	"hyperdrone/rltools/loss"
	"hyperdrone/rltools/model"
)

// unwritten returns zeros that have no pages yet, as a new numpy array has none.
func unwritten(t *testing.T, n int) rltools.Tensor {
	block, err := unix.Mmap(-1, 0, 4*n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(block)) })
	return rltools.NewTensor(unsafe.Slice((*float32)(unsafe.Pointer(&block[0])), n), n)
}

func TestGradientsNeedPages(t *testing.T) {
	const half = memory.LargeResult / 2
	first := layers.Slice{Stop: 1}
	m, err := model.New(layers.Parallel{Branches: []rltools.Layer{first, first}}, [][]int{{half}, {half}}, model.Config{})
	require.NoError(t, err)
	y := unwritten(t, 2)
	require.NoError(t, m.Forward(y, nil, unwritten(t, half), unwritten(t, half)))

	memory.Pretend(t, 10)
	assert.ErrorIs(t, m.BackwardInput(y, nil, unwritten(t, half), unwritten(t, half)), rltools.ErrMemory)
	x := unwritten(t, 2*half)
	_, err = loss.MSE(unwritten(t, 2*half), x, x, nil)
	assert.ErrorIs(t, err, rltools.ErrMemory)
}

func TestWideStatisticsAreRefusedBeforeGoAllocatesThem(t *testing.T) {
	const features = 1 << 21
	m, err := model.New(layers.Standardize{}, [][]int{{features}}, model.Config{Capability: rltools.CapabilityForward})
	require.NoError(t, err)
	memory.Pretend(t, 100)
	assert.ErrorIs(t, m.UpdateStatistics(nil, unwritten(t, features)), rltools.ErrMemory)
}
