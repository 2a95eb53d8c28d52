package cpu

import (
	"hyperdrone/rltools"
	"hyperdrone/rltools/cpu/internal/kernel"
)

const (
	// foldedWidth is the shortest row that keeps a kernel busy.
	foldedWidth = 64
	// normBlock is the elements that stay in the first-level cache from one kernel to the next.
	normBlock = 2048
	// summedRows is the most rows that are summed in the dtype before the sum is added to a float64.
	summedRows = 32
)

// folding treats a matrix with few channels as one whose rows each hold several cells, so that
// vectors are full. Coefficients are repeated to that width, and the last row may be short.
type folding[T rltools.Float] struct {
	kernels         *kernel.Set[T]
	channels, width int
	block           int // elements to take at once, a multiple of width
}

func newFolding[T rltools.Float](kernels *kernel.Set[T], channels, cells int) folding[T] {
	width := channels
	for (width < foldedWidth || width < 4*foldedWidth && width%kernels.Lanes != 0) && 2*width <= cells*channels {
		width *= 2
	}
	return folding[T]{kernels, channels, width, max(normBlock/width, 1) * width}
}

func (f *folding[T]) sumsRoom() int { return f.width + kernel.SumsPadding }

// spread copies a value for each channel across a folded row.
func (f *folding[T]) spread(row, values []T) []T {
	copy(row, values)
	repeatPrefix(row, f.channels)
	return row
}

// addSums adds the column sums of a - centreA, and of its product with b - centreB.
func (f *folding[T]) addSums(sums sumPair, a, centreA, b, centreB []T) {
	s := kernel.Sums[T]{Stride: f.width, CentreA: &centreA[0], CentreB: &centreB[0], First: &sums.first[0], Second: &sums.second[0]}
	for at := 0; at < len(a); at += s.Rows * s.Columns {
		s.Rows, s.Columns = f.shape(min(len(a)-at, summedRows*f.width))
		s.A, s.B = &a[at], &b[at]
		f.kernels.ColumnSums(s)
	}
}

// rescale applies the coefficients of r. g is optional.
func (f *folding[T]) rescale(r kernel.Rescale[T], y, x, g []T) {
	for at := 0; at < len(y); at += r.Rows * r.Columns {
		r.Rows, r.Columns = f.shape(len(y) - at)
		r.Y, r.X = &y[at], &x[at]
		if g != nil {
			r.G = &g[at]
		}
		f.kernels.RescaleColumns(r)
	}
}

// shape returns the whole rows in n elements, or else the short one.
func (f *folding[T]) shape(n int) (rows, columns int) {
	if n < f.width {
		return 1, n
	}
	return n / f.width, f.width
}

// sumPair holds the results of kernel.Sums.
type sumPair struct{ first, second []float64 }

func takeSums(a *arena[float64], n int) sumPair {
	return sumPair{a.zeros(n + kernel.SumsPadding)[:n], a.zeros(n + kernel.SumsPadding)[:n]}
}

func (s sumPair) clear() {
	clear(s.first)
	clear(s.second)
}

// unfold adds up the sums of a folded row into its first cell.
func (s sumPair) unfold(channels int) {
	for at := channels; at < len(s.first); at += channels {
		for c := range channels {
			s.first[c] += s.first[at+c]
			s.second[c] += s.second[at+c]
		}
	}
}

// moments reads sums of n differences and of their squares.
func (s sumPair) moments(i int, inverseN float64) (mean, variance float64) {
	mean = s.first[i] * inverseN
	return mean, max(s.second[i]*inverseN-mean*mean, 0)
}
