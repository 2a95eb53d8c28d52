//go:build !race

package engine

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/allocations"
	"hyperdrone/rltools"
)

func TestGroupsAllocateNothing(t *testing.T) {
	for name, layer := range groupedModels() {
		m := withGroups(t, layer, 250)
		x, y, dx := randomTensor(1, 23, image), randomTensor(2, 23, m.OutputShape()), randomTensor(3, 23, image)
		fewX, fewY := randomTensor(4, 2, image), randomTensor(5, 2, m.OutputShape())
		both := []rltools.Tensor{dx, y} // Variadic arguments that are written out would go to the heap.
		var err error
		found := allocations.Of(3, func() {
			err = errors.Join(err, m.Forward(fewY, nil, fewX), m.Forward(y, nil, x), m.BackwardFull(y, nil, both[:1]...), m.Output(both[1:]...))
		})
		require.NoError(t, err)
		require.Empty(t, found, name)
	}
}
