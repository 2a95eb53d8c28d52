package cpu

import (
	"math"
	"slices"
	"testing"

	"hyperdrone/internal/backend"
)

func TestMaxPool(t *testing.T) {
	inf := math.Inf(1)
	// Few distinct values make ties, and windows that hold nothing but -Inf.
	palettes := [][]float64{{-3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, inf}, {-inf, -inf, -inf, -inf, -1}, {-inf, -2, -1, 0, 1, 2, math.NaN()}}
	eachDevice(t, func(r *rig) {
		r.eachSlidingWindow(true, func(w backend.Window) {
			in, out := windowSizes(w)
			xs, palette := make([]float64, in), palettes[r.random.IntN(len(palettes))]
			for i := range xs {
				xs[i] = palette[r.random.IntN(len(palette))]
			}
			winners := slices.Repeat([]int{-1}, out)
			visitTaps(w, func(y, x, _ int) {
				if best := winners[y]; best < 0 || !math.IsNaN(xs[best]) && !(xs[x] <= xs[best]) {
					winners[y] = x
				}
			})
			x, y, dx := r.place(xs...), r.blank(out), r.blank(in)
			r.MaxPool(w, y, x)
			r.expect(w, y, 0, func(i int) (float64, float64) { return xs[winners[i]], 0 })
			dy, dys := r.uniform(out, -1, 1)
			want := make(exactSums, in)
			for i, winner := range winners {
				want.add(winner, dys[i])
			}
			r.MaxPoolBackward(w, dx, dy, x, y)
			r.expect(w, dx, 8, want.at)
		})
	})
}

func (r *rig) checkAvgPool(w backend.Window, low float64) {
	in, out := windowSizes(w)
	x, xs := r.uniform(in, low, 1)
	dy, dys := r.uniform(out, low, 1)
	wantY, wantDX, area := make(exactSums, out), make(exactSums, in), float64(w.Kernel[0]*w.Kernel[1])
	visitTaps(w, func(y, x, _ int) {
		wantY.add(y, xs[x]/area)
		wantDX.add(x, dys[y]/area)
	})
	y, dx := r.blank(out), r.blank(in)
	r.AvgPool(w, y, x)
	r.AvgPoolBackward(w, dx, dy)
	r.expect(w, y, 8, wantY.at)
	r.expect(w, dx, 8, wantDX.at)
}

func TestAvgPool(t *testing.T) {
	eachDevice(t, func(r *rig) {
		r.eachSlidingWindow(true, func(w backend.Window) { r.checkAvgPool(w, -1) })
		side := pick(40, 700)
		r.checkAvgPool(backend.Window{Images: 1, Height: side, Width: side, Channels: 2, Kernel: [2]int{side, side}, Stride: [2]int{1, 1}}, 0.9)
	})
}

func TestResize(t *testing.T) {
	// The weight of input i for output o is a tent around the clamped position.
	weight := func(o, i, in, out int) float64 {
		position := min(max((float64(o)+0.5)*float64(in)-0.5*float64(out), 0), float64((in-1)*out))
		return max(float64(out)-math.Abs(position-float64(i*out)), 0) / float64(out)
	}
	eachDevice(t, func(r *rig) {
		size := func() int { return 1 + r.random.IntN(pick(4, 8)) }
		for c := range pick(18, 100) {
			op := backend.Resize{Images: 1 + c%2, Height: size(), Width: size(), Channels: 1 + c%35, OutHeight: size(), OutWidth: size()}
			cells, outCells := op.Height*op.Width, op.OutHeight*op.OutWidth
			x, xs := r.uniform(op.Images*cells*op.Channels, -1, 1)
			dy, dys := r.uniform(op.Images*outCells*op.Channels, -1, 1)
			wantY, wantDX := make(exactSums, len(dys)), make(exactSums, len(xs))
			for to := range dys {
				image, o := to/op.Channels/outCells, to/op.Channels%outCells
				for i := range cells {
					from := (image*cells+i)*op.Channels + to%op.Channels
					share := weight(o/op.OutWidth, i/op.Width, op.Height, op.OutHeight) * weight(o%op.OutWidth, i%op.Width, op.Width, op.OutWidth)
					wantY.add(to, share*xs[from])
					wantDX.add(from, share*dys[to])
				}
			}
			y, dx := r.blank(len(dys)), r.blank(len(xs))
			r.Resize(op, y, x)
			r.ResizeBackward(op, dx, dy)
			r.expect(op, y, 8, wantY.at)
			r.expect(op, dx, 8, wantDX.at)
			r.yard.Clear()
		}
	})
}
