package cuda

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
)

// sumsOf is the tolerance for sums of n products of numbers within ±1. Their spread is √n/3, so
// this is below 5e-6 of the largest of any few dozen.
// The long sums of the hardware's cases have thousands of results, with larger extremes, and
// get nearly all of that bound.
func sumsOf(n int) tolerance {
	l := tolerance{ulps: 8, floor: math.Sqrt(float64(n))}
	if onHardware() && n > 512 {
		l.ulps = 22
	}
	return l
}

// withMultiprocessors has products planned for a GPU of another size, until the test ends.
func withMultiprocessors(t *testing.T, n int) *device {
	d := openGPU(t)
	actual := d.multiprocessors
	t.Cleanup(func() { d.multiprocessors = actual })
	d.multiprocessors = n
	return d
}

// A mask of optional operands.
const (
	withBiases = 1 << iota
	withPre
	withDX
	withDWeights
	withDBiases
	withAddDX
	withAll = 1<<iota - 1
)

type affineCase struct {
	rows, in, out int
	f             rltools.Activation
	operands      int
}

func (c affineCase) has(operand, n int) int { return given(c.operands&operand != 0, n) }

func (c affineCase) forward(r *rig) {
	r.Affine(backend.Affine{
		Rows: c.rows, In: c.in, Out: c.out, Activation: c.f,
		X: r.uniform(c.rows*c.in, -1, 1), Weights: r.uniform(c.in*c.out, -1, 1), Biases: r.uniform(c.has(withBiases, c.out), -1, 1),
		Y: r.allow(r.blank(c.rows*c.out), sumsOf(c.in)), Pre: r.allow(r.blank(c.has(withPre, c.rows*c.out)), sumsOf(c.in)),
	})
}

func (c affineCase) backward(r *rig) {
	saved, dx := given(c.f != rltools.Identity, c.rows*c.out), c.has(withDX, c.rows*c.in)
	op := backend.AffineBackward{
		Rows: c.rows, In: c.in, Out: c.out, Activation: c.f, AddDX: c.operands&withAddDX != 0,
		X: r.uniform(c.has(withDWeights, c.rows*c.in), -1, 1), Weights: r.uniform(c.in*c.out, -1, 1),
		DY: r.uniform(c.rows*c.out, -1, 1), Saved: r.uniform(saved, -1, 1), Scratch: r.ignore(r.blank(saved)),
		DWeights: r.allow(r.uniform(c.has(withDWeights, c.in*c.out), -1, 1), sumsOf(c.rows)),
		DBiases:  r.allow(r.uniform(c.has(withDBiases, c.out), -1, 1), sumsOf(c.rows)),
	}
	if op.AddDX {
		op.DX = r.allow(r.uniform(dx, -1, 1), sumsOf(c.out))
	} else {
		op.DX = r.allow(r.blank(dx), sumsOf(c.out))
	}
	r.AffineBackward(op)
}

func (c affineCase) compare(t *testing.T) {
	t.Helper()
	compare(t, c, exactly, c.forward)
	compare(t, c, exactly, c.backward)
}

// planned collects the kernels that products are given to, marking those that are split.
type planned map[string]bool

func (s planned) add(d *device, products ...product) {
	for _, p := range products {
		plan := d.planProduct(p)
		s[fmt.Sprint(plan.kernel, plan.splits > 1)] = true
	}
}

func TestAffineShapes(t *testing.T) {
	d, seen := withMultiprocessors(t, 2), planned{}
	for _, s := range [][3]int{
		{1, 1, 1}, {1, 13, 64}, {4, 67, 33}, {2, 600, 5}, {5, 3, 2}, {32, 64, 32}, {33, 65, 31}, {31, 32, 130},
		{130, 20, 68}, {129, 35, 65}, {17, 132, 68}, {9, 128, 67},
		{7, 530, 3}, {7, 3, 532}, {530, 3, 7}, {4200, 33, 1},
	} {
		affineCase{s[0], s[1], s[2], rltools.Tanh, withAll}.compare(t)
		seen.add(d, denseProduct(&denseForm, s[0], s[2], s[1]), denseProduct(&denseDXForm, s[0], s[1], s[2]),
			denseProduct(&denseDWForm, s[1]+1, s[2], s[0]))
	}
	for _, s := range [][3]int{{65, 515, 33}, {65, 33, 516}, {515, 64, 36}} {
		affineCase{s[0], s[1], s[2], rltools.ReLU, withAll}.compare(t)
		seen.add(d, denseProduct(&denseForm, s[0], s[2], s[1]), denseProduct(&denseDXForm, s[0], s[1], s[2]),
			denseProduct(&denseDWForm, s[1]+1, s[2], s[0]))
	}
	require.Len(t, seen, 14, "seven kernels, whole and split: %v", seen)
}

func TestAffineOnHardware(t *testing.T) {
	if !onHardware() || testing.Short() {
		t.Skip("too large for the emulator")
	}
	for _, s := range [][3]int{
		{256, 256, 256}, {4096, 64, 192}, {1, 4099, 4097}, {1027, 1025, 1031}, {2048, 1024, 2048}, {300, 20000, 200},
		{1 << 20, 13, 4}, {100003, 130, 70}, {2200000, 1, 1},
	} {
		affineCase{s[0], s[1], s[2], rltools.ReLU, withAll}.compare(t)
	}
}

func TestAffineOptionalOperands(t *testing.T) {
	withMultiprocessors(t, 2)
	for operands := range withDX {
		for _, s := range [][2]int{{1, 5}, {6, 5}, {6, 520}} {
			c := affineCase{s[0], s[1], 7, rltools.Identity, operands}
			compare(t, c, exactly, c.forward)
		}
	}
	for operands := 0; operands <= withAll; operands += withDX {
		for _, rows := range []int{6, 520} {
			c := affineCase{rows, 4, 3, rltools.Identity, operands}
			compare(t, c, exactly, c.backward)
		}
	}
}

func TestAffineActivations(t *testing.T) {
	eachActivation(func(f rltools.Activation) { affineCase{5, 9, 6, f, withAll}.compare(t) })
}

func TestAffineMisaligned(t *testing.T) {
	for _, c := range []affineCase{{1, 8, 12, rltools.ReLU, withAll}, {6, 8, 12, rltools.ReLU, withAll}} {
		compareMisaligned(t, c, exactly, c.forward)
		compareMisaligned(t, c, exactly, c.backward)
	}
}

// spoiled places small whole numbers, whose sums are exact, with a NaN first and an infinity last.
func (r *rig) spoiled(n int) backend.Buffer {
	return r.generate(n, func(i int) float64 {
		switch i {
		case 0:
			return math.NaN()
		case n - 1:
			return math.Inf(1)
		}
		return float64(1 + r.random.IntN(3))
	})
}

func TestAffineKeepsNaNAndInfinityInTheirRowsAndColumns(t *testing.T) {
	withMultiprocessors(t, 1)
	for _, s := range [][3]int{{3, 5, 7}, {9, 5, 7}, {9, 8, 12}, {67, 66, 35}} {
		rows, in, out := s[0], s[1], s[2]
		compare(t, s, exactly, func(r *rig) {
			x, weights := r.spoiled(rows*in), r.spoiled(in*out)
			r.Affine(backend.Affine{Rows: rows, In: in, Out: out, Activation: rltools.ReLU, X: x, Weights: weights, Y: r.blank(rows * out)})
			r.AffineBackward(backend.AffineBackward{
				Rows: rows, In: in, Out: out, X: x, Weights: weights, DY: r.spoiled(rows * out),
				DX: r.blank(rows * in), DWeights: r.whole(in*out, 0, 3), DBiases: r.whole(out, 0, 3),
			})
		})
	}
}

// Terms of one sign are the worst case for a long float32 sum.
func TestLongSumsStayAccurate(t *testing.T) {
	withMultiprocessors(t, 1)
	const rows, in, out = 100000, 2, 3
	compare(t, rows, tolerance{ulps: 8}, func(r *rig) {
		r.AffineBackward(backend.AffineBackward{
			Rows: rows, In: in, Out: out, X: r.uniform(rows*in, 0, 1), DY: r.uniform(rows*out, 0, 1),
			DWeights: r.whole(in*out, 0, 0), DBiases: r.whole(out, 0, 0),
		})
	})
}

func TestMatMul(t *testing.T) {
	// They take the kernels for single rows, for small and for large tiles, and sums that are split.
	for _, s := range [][4]int{{1, 1, 1, 1}, {7, 3, 3, 1}, {3, 4, 20, 36}, {3, 5, 7, 9}, {2, 33, 8, 36}, {2, 130, 17, 66}, {2, 3, 2100, 5}, {2, 6, 2100, 3}} {
		for form := range 3 {
			compareMisaligned(t, fmt.Sprint(s, form), exactly, func(r *rig) {
				r.MatMul(backend.MatMul{
					Count: s[0], M: s[1], K: s[2], N: s[3], TransposeA: form == 1, TransposeB: form == 2,
					A: r.uniform(s[0]*s[1]*s[2], -1, 1), B: r.uniform(s[0]*s[2]*s[3], -1, 1), Y: r.allow(r.blank(s[0]*s[1]*s[3]), sumsOf(s[2])),
				})
			})
		}
	}
}
