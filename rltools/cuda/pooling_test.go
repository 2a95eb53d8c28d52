package cuda

import (
	"math"
	"testing"

	"hyperdrone/internal/backend"
)

func windowOf(s [4]int, kernel, stride, padding [2]int) backend.Window {
	return backend.Window{Images: s[0], Height: s[1], Width: s[2], Channels: s[3], Kernel: kernel, Stride: stride, Padding: padding}
}

func poolOperations(r *rig, w backend.Window, x backend.Buffer) {
	in, out := x.Len(), w.OutCells()*w.Channels
	y, dy := r.allow(r.uniform(out, 8, 9), exactly), r.whole(out, -9, 9)
	r.MaxPool(w, y, x)
	r.MaxPoolBackward(w, r.allow(r.blank(in), exactly), dy, x, y)
	r.AvgPool(w, r.uniform(out, 8, 9), x)
	r.AvgPoolBackward(w, r.blank(in), r.uniform(out, -1, 1))
}

func TestPooling(t *testing.T) {
	type pair = [2]int
	for _, w := range withLarge([]backend.Window{
		windowOf([4]int{1, 1, 1, 1}, pair{1, 1}, pair{1, 1}, pair{}),
		windowOf([4]int{2, 1, 2, 3}, pair{3, 4}, pair{1, 1}, pair{1, 2}),
		windowOf([4]int{2, 9, 8, 8}, pair{3, 3}, pair{2, 2}, pair{1, 1}),
		windowOf([4]int{3, 7, 10, 5}, pair{2, 3}, pair{3, 4}, pair{0, 1}), // cells that no window covers
		windowOf([4]int{2, 23, 19, 5}, pair{4, 2}, pair{1, 1}, pair{2, 0}),
		windowOf([4]int{2, 8, 8, 4}, pair{8, 8}, pair{1, 1}, pair{}),
		windowOf([4]int{2, 17, 19, 36}, pair{17, 19}, pair{1, 1}, pair{}),
		windowOf([4]int{2, 12, 11, 3}, pair{9, 8}, pair{3, 4}, pair{4, 3}),
	}, windowOf([4]int{8, 112, 112, 64}, pair{3, 3}, pair{2, 2}, pair{1, 1}),
		windowOf([4]int{32, 32, 32, 64}, pair{32, 32}, pair{1, 1}, pair{}),
		windowOf([4]int{40, 20, 20, 5}, pair{9, 9}, pair{1, 1}, pair{})) {
		n := w.InSize()
		compare(t, w, rounded, func(r *rig) { poolOperations(r, w, r.uniform(n, -2, 1)) })
		compare(t, w, rounded, func(r *rig) { poolOperations(r, w, r.whole(n, -2, -1)) })
		compare(t, w, rounded, func(r *rig) { poolOperations(r, w, r.spiked(n, -1, 1, nonFinite...)) })
	}
	w := windowOf([4]int{1, 3, 3, 4}, pair{2, 2}, pair{1, 1}, pair{1, 1})
	compareMisaligned(t, w, rounded, func(r *rig) { poolOperations(r, w, r.uniform(36, -1, 1)) })
	compare(t, "padding never wins", rounded, func(r *rig) {
		poolOperations(r, w, r.generate(36, func(int) float64 { return math.Inf(-1) }))
	})
}

func TestResize(t *testing.T) {
	test := func(s [6]int, spikes ...float64) func(*rig) {
		op := backend.Resize{Images: s[0], Height: s[1], Width: s[2], Channels: s[3], OutHeight: s[4], OutWidth: s[5]}
		in, out := s[0]*s[1]*s[2]*s[3], s[0]*s[4]*s[5]*s[3]
		return func(r *rig) {
			r.Resize(op, r.uniform(out, 8, 9), r.spiked(in, -1, 1, spikes...))
			terms := max(float64(out)/float64(in), float64(s[4])/float64(s[1]), float64(s[5])/float64(s[2]), 1)
			r.ResizeBackward(op, r.allow(r.uniform(in, 8, 9), tolerance{3, math.Sqrt(terms)}), r.spiked(out, -1, 1, spikes...))
		}
	}
	for _, s := range withLarge([][6]int{
		{1, 1, 1, 1, 1, 1}, {2, 1, 1, 4, 5, 7}, {2, 7, 5, 3, 1, 1}, {2, 4, 6, 8, 8, 12}, {1, 5, 5, 2, 5, 5},
		{2, 3, 9, 5, 9, 3}, {3, 23, 11, 7, 13, 29}, {1, 2, 100, 1, 61, 7},
	}, [6]int{8, 56, 56, 64, 112, 112}, [6]int{2, 480, 640, 3, 224, 224}) {
		compare(t, s, rounded, test(s, 0))
		compare(t, s, rounded, test(s, nonFinite...))
	}
	compareMisaligned(t, "misaligned", rounded, test([6]int{1, 2, 3, 4, 3, 2}, 0))
}
