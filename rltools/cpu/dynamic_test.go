package cpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

func TestFullDynamicConv(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachPlainConvShape(func(s convShape, variant int) {
			op := backend.DynamicConv{Window: s.Window, Out: s.out}
			var x, kernels []float64
			op.X, x = r.uniform(s.InSize(), -1, 1)
			op.Kernels, kernels = r.uniform(s.Images*s.wSize(), -1, 1)
			dyBuffer, dy := r.uniform(s.ySize(), -1, 1)
			var dx, dKernels backend.Buffer
			if variant&1 != 0 {
				dx = r.blank(len(x))
			}
			if variant&2 != 0 {
				dKernels = r.blank(len(kernels))
			}
			y := r.blank(len(dy))
			r.DynamicConv(op, y)
			r.DynamicConvBackward(op, dx, dKernels, dyBuffer)

			place := make([]int, s.wSize()) // of each weight among an image's kernels
			for i := range place {
				place[i] = (i%s.out*s.Channels+i/s.out%s.Channels)*s.Taps() + i/s.out/s.Channels
			}
			wantY, wantDX, wantDKernels := make(exactSums, len(dy)), make(exactSums, len(x)), make(exactSums, len(kernels))
			windows := s.OutCells() / s.Images
			s.eachTerm(func(iy, ix, iw int) {
				ik := iy/(windows*s.out)*len(place) + place[iw]
				wantY.add(iy, x[ix]*kernels[ik])
				wantDX.add(ix, dy[iy]*kernels[ik])
				wantDKernels.add(ik, dy[iy]*x[ix])
			})
			r.expect([]any{"y", s}, y, sumULPs(s.Taps()*s.Channels), wantY.at)
			r.expect([]any{"dx", s}, dx, sumULPs(s.Taps()*s.out), wantDX.at)
			r.expect([]any{"dKernels", s}, dKernels, sumULPs(windows), wantDKernels.at)
			r.expectExactly("Kernels", op.Kernels, kernels...)
		})
	})
}

func TestFullDynamicConvDoesNotAllocate(t *testing.T) {
	eachDevice(t, func(r *rig) {
		s := squareConv(2, 3, 3, 4, 3, 1, 1)
		op := backend.DynamicConv{Window: s.Window, Out: s.out, X: r.blank(s.InSize()), Kernels: r.blank(s.Images * s.wSize())}
		y, dx, dKernels := r.blank(s.ySize()), r.blank(s.InSize()), r.blank(op.Kernels.Len())
		require.Zero(r.t, testing.AllocsPerRun(3, func() {
			r.DynamicConv(op, y)
			r.DynamicConvBackward(op, dx, dKernels, y)
		}))
	})
}

func TestFullDynamicConvReportsLackOfMemory(t *testing.T) {
	eachDevice(t, func(r *rig) {
		s := squareConv(1, 1, 1<<24, 1<<24, 1, 1, 0)
		r.DynamicConv(backend.DynamicConv{Window: s.Window, Out: s.out}, backend.Buffer{})
		require.ErrorIs(r.t, r.Finish(), rltools.ErrMemory)
	})
}
