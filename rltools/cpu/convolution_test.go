package cpu

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// convShape is the geometry of a convolution.
type convShape struct {
	backend.Window
	out int
}

func squareWindow(images, side, channels, kernel, stride, padding int) backend.Window {
	return backend.Window{
		Images: images, Height: side, Width: side, Channels: channels,
		Kernel: [2]int{kernel, kernel}, Stride: [2]int{stride, stride}, Padding: [2]int{padding, padding},
	}
}

func squareConv(images, side, channels, out, kernel, stride, padding int) convShape {
	return convShape{squareWindow(images, side, channels, kernel, stride, padding), out}
}

// wideConv has a 2×3 kernel on images of three rows.
func wideConv(images, width, channels, out, stride, padding int) convShape {
	s := squareConv(images, width, channels, out, 3, stride, padding)
	s.Height, s.Kernel[0], s.Padding[0] = 3, 2, 1
	return s
}

func (s convShape) with(groups, dilation int) convShape {
	s.Groups, s.Dilation = groups, [2]int{dilation, dilation}
	return s
}

func (s convShape) wSize() int { return s.Terms() * s.out }
func (s convShape) ySize() int { return s.OutCells() * s.out }

// eachTerm visits the indices of every product y += x·w whose x lies in an image.
func (s convShape) eachTerm(visit func(y, x, w int)) {
	height, width, in := s.OutHeight(), s.OutWidth(), s.Channels/max(s.Groups, 1)
	for window := range s.OutCells() {
		for tap := range s.Taps() {
			i := window/width%height*s.Stride[0] - s.Padding[0] + tap/s.Kernel[1]*max(s.Dilation[0], 1)
			j := window%width*s.Stride[1] - s.Padding[1] + tap%s.Kernel[1]*max(s.Dilation[1], 1)
			if i < 0 || i >= s.Height || j < 0 || j >= s.Width {
				continue
			}
			cell := (window/width/height*s.Height+i)*s.Width + j
			for c := range in {
				for o := range s.out {
					group := o / (s.out / max(s.Groups, 1))
					visit(window*s.out+o, cell*s.Channels+group*in+c, (tap*in+c)*s.out+o)
				}
			}
		}
	}
}

func (r *rig) oneOf(choices ...int) int { return choices[r.random.IntN(len(choices))] }

// runConv runs one case, whose operands are sometimes misaligned.
func (r *rig) runConv(test func(convShape, int), s convShape, variant int) {
	r.yard.Gap = r.oneOf(0, 0, 19)
	test(s, variant)
	r.yard.Clear()
}

// eachPlainConvShape runs test on shapes that cross each limit of the blocking, then on random odd ones.
func (r *rig) eachPlainConvShape(test func(s convShape, variant int)) {
	fixed := []convShape{
		squareConv(1, 1, 1, 1, 1, 1, 0), squareConv(2, 3, 5, 3, 1, 1, 0), squareConv(2, 3, 2, 5, 3, 1, 0),
		squareConv(1, 3, 17, 3, 3, 1, 1), squareConv(1, 5, 3, 9, 3, 2, 1),
		squareConv(2, 27, 3, 20, 7, 2, 3), squareConv(3, 14, 33, 18, 3, 1, 1), squareConv(3, 27, 17, 9, 3, 2, 1),
		squareConv(1, 3, 30, 530, 3, 1, 1), squareConv(1, 2, 530, 35, 2, 1, 1), squareConv(1, 7, 60, 140, 3, 1, 1),
		squareConv(1, 18, 100, 50, 3, 1, 1), squareConv(1, 18, 2, 530, 2, 1, 0), squareConv(2, 5, 40, 300, 1, 2, 0), squareConv(1, 9, 16, 17, 1, 1, 2),
		squareConv(2, 35, 16, 32, 3, 1, 1), squareConv(1, 25, 32, 2, 3, 1, 1), squareConv(1, 50, 3, 16, 5, 2, 2),
		wideConv(2, 25, 43, 45, 1, 1), wideConv(1, 101, 50, 9, 1, 0), wideConv(2, 51, 44, 17, 2, 4),
		wideConv(1, 24, 128, 70, 1, 3),
	}
	for _, s := range fixed[:pick(5, len(fixed))] {
		r.runConv(test, s, 15)
	}
	for variant := range pick(8, 96) {
		s := convShape{backend.Window{Images: r.oneOf(1, 2, 3), Channels: r.oneOf(1, 3, 8, 17)}, r.oneOf(1, 3, 16, 19)}
		var sides [2]int
		for axis := range sides {
			s.Kernel[axis], s.Stride[axis], s.Padding[axis] = r.oneOf(1, 2, 3, 5), r.oneOf(1, 1, 1, 2, 4), r.oneOf(0, 0, 1, 2, 6)
			sides[axis] = max(s.Kernel[axis]-2*s.Padding[axis], 1) + r.oneOf(0, 1, 2, pick(3, 7), pick(3, 12))
		}
		s.Height, s.Width = sides[0], sides[1]
		if testing.Short() {
			s.Images, s.out = 1, min(s.out, 3)
		}
		r.runConv(test, s, variant)
	}
}

// eachConvShape adds groups and dilation.
func (r *rig) eachConvShape(test func(s convShape, variant int)) {
	r.eachPlainConvShape(test)
	for _, s := range []convShape{
		squareConv(2, 9, 19, 19, 3, 1, 1).with(19, 1), squareConv(1, 9, 4, 6, 3, 2, 2).with(2, 2),
		squareConv(2, 30, 130, 130, 3, 1, 4).with(130, 4), squareConv(3, 21, 200, 400, 3, 2, 1).with(200, 1),
		squareConv(1, 26, 130, 20, 3, 1, 2).with(1, 2), squareConv(2, 17, 3, 20, 3, 1, 2).with(1, 2),
		squareConv(2, 15, 34, 40, 3, 1, 1).with(2, 1), squareConv(2, 15, 17, 18, 3, 1, 7).with(1, 3),
	}[:pick(2, 8)] {
		r.runConv(test, s, 15)
	}
	for variant := range pick(16, 160) {
		groups := r.oneOf(1, 2, 3, 11, pick(4, 35))
		w := backend.Window{Images: r.oneOf(1, 2), Channels: groups * r.oneOf(1, 1, 2, 9), Groups: groups}
		s := convShape{w, groups * r.oneOf(1, 1, 2, 5)}
		for axis, side := range []*int{&s.Height, &s.Width} {
			s.Kernel[axis], s.Stride[axis], s.Padding[axis] = r.oneOf(1, 2, 3, 3, 5), r.oneOf(1, 1, 2, 3, 4, 6), r.oneOf(0, 1, 2, 5, 9)
			s.Dilation[axis] = r.oneOf(1, 2, 3, 4)
			*side = max((s.Kernel[axis]-1)*s.Dilation[axis]+1-2*s.Padding[axis], 1) + r.random.IntN(pick(4, 12))
		}
		r.runConv(test, s, variant)
	}
}

// checkConv gives biases to the odd variants.
func (r *rig) checkConv(s convShape, variant int) {
	f := rltools.Activation(r.oneOf(0, 1, r.random.IntN(len(references))))
	op := backend.Conv{Window: s.Window, Out: s.out, Activation: f, Direct: true, Y: r.blank(s.ySize())}
	var x, w, biases []float64
	op.X, x = r.uniform(s.InSize(), -1, 1)
	op.Weights, w = r.uniform(s.wSize(), -1, 1)
	if variant&1 != 0 {
		op.Biases, biases = r.uniform(s.out, -1, 1)
	}
	if r.random.IntN(3) == 0 {
		op.Pre = r.blank(s.ySize())
	}
	r.Conv(op)
	sums, ulps := sumsFrom(s.ySize(), biases), sumULPs(s.Terms())
	s.eachTerm(func(iy, ix, iw int) { sums.add(iy, x[ix]*w[iw]) })
	r.expect([]any{"Pre", s, f}, op.Pre, ulps, sums.at)
	r.expect([]any{"Y", s, f}, op.Y, 1, func(i int) (float64, float64) {
		const steepest = 1.2
		pre, magnitude := sums.at(i)
		y := references[f].value(pre)
		return y, steepest*ulps*magnitude + valueULPs*math.Abs(y)
	})
	r.expectExactly("X", op.X, x...)
}

func TestConv(t *testing.T) {
	eachDevice(t, func(r *rig) { r.eachConvShape(r.checkConv) })
}

// checkConvBackward asks for DX, DWeights, DBiases and an activation with bits 0 to 3 of variant.
func (r *rig) checkConvBackward(s convShape, variant int) {
	op := backend.ConvBackward{Window: s.Window, Out: s.out, Direct: true}
	xBuffer, x := r.uniform(s.InSize(), -1, 1)
	wBuffer, w := r.uniform(s.wSize(), -1, 1)
	var dy, oldDW, oldDB []float64
	op.DY, dy = r.uniform(s.ySize(), -1, 1)
	dz := dy
	if variant&1 != 0 {
		op.DX, op.Weights = r.blank(len(x)), wBuffer
	}
	if variant&2 != 0 {
		op.X = xBuffer
		op.DWeights, oldDW = r.uniform(len(w), -1, 1)
	}
	if variant&4 != 0 {
		op.DBiases, oldDB = r.uniform(s.out, -1, 1)
	}
	if variant&8 != 0 {
		op.Activation, op.Scratch = rltools.Activation(1+r.random.IntN(len(references)-1)), r.blank(len(dy))
		op.Saved, _ = r.uniform(len(dy), -0.9, 0.9)
		activated := r.blank(len(dy))
		r.ActivateBackward(op.Activation, activated, op.DY, op.Saved)
		dz = r.read(activated)
	}
	r.ConvBackward(op)
	dx, dw, db := make(exactSums, len(x)), sumsFrom(len(w), oldDW), sumsFrom(s.out, oldDB)
	s.eachTerm(func(iy, ix, iw int) {
		dx.add(ix, dz[iy]*w[iw])
		dw.add(iw, dz[iy]*x[ix])
	})
	for i, v := range dz {
		db.add(i%s.out, v)
	}
	r.expect([]any{"DX", s}, op.DX, sumULPs(s.Taps()*s.out), dx.at)
	r.expect([]any{"DWeights", s}, op.DWeights, sumULPs(s.OutCells()), dw.at)
	r.expect([]any{"DBiases", s}, op.DBiases, sumULPs(s.OutCells()), db.at)
	r.expectExactly("DY", op.DY, dy...)
}

func TestConvBackward(t *testing.T) {
	eachDevice(t, func(r *rig) { r.eachConvShape(r.checkConvBackward) })
}

// A broken input or gradient must show in every sum that it belongs to, and in no other.
func TestConvConfinesNaN(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachConvShape(func(s convShape, variant int) {
			broken := func(n int) (backend.Buffer, []float64) {
				values := slices.Repeat([]float64{1}, n)
				values[r.random.IntN(n)] = []float64{math.NaN(), math.Inf(1)}[variant&1]
				return r.place(values...), values
			}
			xBuffer, x := broken(s.InSize())
			dyBuffer, dy := broken(s.ySize())
			ones := r.place(slices.Repeat([]float64{1}, max(s.wSize(), s.ySize()))...)
			y, dx, dw := r.blank(len(dy)), r.blank(len(x)), r.place(make([]float64, s.wSize())...)
			r.Conv(backend.Conv{Window: s.Window, Out: s.out, Direct: true, X: xBuffer, Weights: ones, Y: y})
			r.ConvBackward(backend.ConvBackward{Window: s.Window, Out: s.out, Direct: true, Weights: ones, DY: dyBuffer, DX: dx})
			r.ConvBackward(backend.ConvBackward{Window: s.Window, Out: s.out, Direct: true, X: xBuffer, DY: ones, DWeights: dw})
			wantY, wantDX, wantDW := make([]float64, len(dy)), make([]float64, len(x)), make([]float64, s.wSize())
			s.eachTerm(func(iy, ix, iw int) {
				wantY[iy] += x[ix]
				wantDX[ix] += dy[iy]
				wantDW[iw] += x[ix]
			})
			r.expectExactly([]any{"Y", s}, y, wantY...)
			r.expectExactly([]any{"DX", s}, dx, wantDX...)
			r.expectExactly([]any{"DWeights", s}, dw, wantDW...)
		})
	})
}

// convPasses returns a function that runs Conv and its gradients, and the results it writes.
func (r *rig) convPasses(s convShape) (run func(), results []backend.Buffer) {
	x, _ := r.uniform(s.InSize(), -1, 1)
	w, _ := r.uniform(s.wSize(), -1, 1)
	biases, _ := r.uniform(s.out, -1, 1)
	y, dx, dw := r.blank(s.ySize()), r.blank(x.Len()), r.blank(w.Len())
	return func() {
		r.Fill(y, math.NaN())
		r.Fill(dx, math.NaN())
		r.Fill(dw, 1)
		r.Conv(backend.Conv{Window: s.Window, Out: s.out, Activation: rltools.Softsign, X: x, Weights: w, Biases: biases, Y: y})
		r.ConvBackward(backend.ConvBackward{Window: s.Window, Out: s.out, X: x, Weights: w, DY: y, DX: dx, DWeights: dw})
	}, []backend.Buffer{y, dx, dw}
}

var sharedConvShapes = []convShape{
	squareConv(2, 16, 16, 49, 3, 1, 1), squareConv(5, 27, 30, 40, 3, 2, 1), squareConv(1, 7, 150, 270, 3, 1, 1),
	squareConv(3, 50, 3, 33, 7, 2, 3), squareConv(3, 19, 70, 70, 1, 1, 0), squareConv(1, 19, 40, 130, 3, 1, 1),
	squareConv(3, 33, 32, 32, 3, 1, 1), squareConv(3, 33, 32, 2, 3, 1, 1), wideConv(5, 37, 48, 50, 1, 1),
	squareConv(2, 7, 150, 270, 3, 1, 1),
}

func TestThreadsDoNotChangeConv(t *testing.T) {
	eachDevice(t, func(r *rig) {
		for _, s := range sharedConvShapes[:pick(1, len(sharedConvShapes))] {
			run, results := r.convPasses(s)
			var want []float64
			for _, threads := range []int{1, 2, 3, 32}[:pick(2, 4)] {
				setThreads(r.t, threads)
				run()
				got := slices.Concat(r.read(results[0]), r.read(results[1]), r.read(results[2]))
				if want == nil {
					want = got
				}
				require.True(r.t, slices.Equal(want, got), "%+v on %d threads", s, threads)
			}
			r.yard.Clear()
		}
	})
}

func TestConvDoesNotAllocate(t *testing.T) {
	eachDevice(t, func(r *rig) {
		setThreads(r.t, 2)
		small := []convShape{squareConv(1, 3, 16, 3, 3, 1, 1), squareConv(1, 5, 3, 4, 3, 2, 1), squareConv(1, 2, 3, 4, 1, 1, 0)}
		for _, groups := range []int{2, 4} {
			small = append(small, squareConv(2, 5, 4, 8, 3, 1, 2).with(groups, 2))
		}
		for _, s := range append(small, sharedConvShapes[:pick(0, len(sharedConvShapes))]...) {
			run, _ := r.convPasses(s)
			// The average rounds down, which hides what the runtime allocates when a worker first parks.
			require.Zero(r.t, testing.AllocsPerRun(pick(2, 4), run), "%+v", s)
		}
	})
}
