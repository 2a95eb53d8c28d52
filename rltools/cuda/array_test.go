package cuda

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/rltools"
)

func TestCopyInEveryDirection(t *testing.T) {
	d := bareDevice(t)
	devices, err := Devices()
	require.NoError(t, err)
	route := []rltools.Tensor{rltools.NewTensor(ramp[float32](6, 1), 2, 3), rltools.NewTensor(make([]float64, 6), 2, 3)}
	for _, index := range []int{0, 0, len(devices) - 1} {
		array, err := NewArray(index, 2, 3)
		require.NoError(t, err)
		route = append(route, array.Tensor())
	}
	d.reclaim() // The tensors alone keep the arrays.
	index, address, ok := Address(route[len(route)-1])
	require.True(t, ok)
	view, err := View(index, address, 2, 3)
	require.NoError(t, err)
	got := make([]float32, 6)
	route = append(route, view, rltools.NewTensor(got, 2, 3))
	for i := 1; i < len(route); i++ {
		require.NoError(t, Copy(route[i], route[i-1]))
	}
	require.Equal(t, ramp[float32](6, 1), got)
	_, _, ok = Address(route[0])
	require.False(t, ok)
}

func TestArraysThatAreEmptyScalarOrFreed(t *testing.T) {
	bareDevice(t)
	empty, err := NewArray(0, 0, 3)
	require.NoError(t, err)
	require.NoError(t, Copy(empty.Tensor(), rltools.NewTensor([]float32{}, 0, 3)))
	empty.Free()

	scalar, err := NewArray(0)
	require.NoError(t, err)
	got := []float32{1}
	require.NoError(t, Copy(rltools.NewTensor(got), scalar.Tensor()))
	require.Equal(t, []float32{0}, got)
	scalar.Free()
	scalar.Free()
	require.ErrorIs(t, Copy(rltools.NewTensor(got), scalar.Tensor()), rltools.ErrShape)
}

func TestBadArraysViewsAndCopies(t *testing.T) {
	bareDevice(t)
	for _, shape := range [][]int{{-1}, {math.MaxInt, 2}, make([]int, maxRank+1)} {
		_, err := NewArray(0, shape...)
		require.ErrorIs(t, err, rltools.ErrShape)
	}
	_, err := NewArray(0, 1<<50)
	require.ErrorIs(t, err, rltools.ErrMemory)

	array, err := NewArray(0, 4)
	require.NoError(t, err)
	defer array.Free()
	_, address, _ := Address(array.Tensor())
	for _, bad := range []uintptr{0, 8, address + 2} {
		_, err := View(0, bad, 1)
		require.ErrorIs(t, err, rltools.ErrArgument)
	}
	require.ErrorIs(t, Copy(array.Tensor(), rltools.NewTensor(make([]float32, 4), 2, 2)), rltools.ErrShape)
	require.ErrorIs(t, Copy(array.Tensor(), rltools.NewTensor(make([]float32, 5), 4)), rltools.ErrShape)
	low, _ := View(0, address, 3)
	high, _ := View(0, address+4, 3)
	require.ErrorIs(t, Copy(high, low), rltools.ErrArgument)
}

func TestSignalTakesTheDefaultStreamsAndOurOwn(t *testing.T) {
	bareDevice(t)
	own, err := Stream(0)
	require.NoError(t, err)
	require.Greater(t, own, uintptr(2))
	for _, stream := range []uintptr{0, 1, 2, own} {
		require.NoError(t, SignalStream(0, stream))
	}
	require.NoError(t, Synchronize(0))
}
