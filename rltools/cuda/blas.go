package cuda

import (
	"math"
	"math/rand/v2"

	"hyperdrone/internal/backend"
	"hyperdrone/rltools"
	"hyperdrone/rltools/cuda/internal/driver"
)

const (
	// A call to cuBLAS splits a CUDA graph in two, so it pays only from this many multiply-adds per
	// multiprocessor.
	minBLASWork = 1 << 20
	// Thin products are limited by memory traffic, and our fused kernels cause less of it.
	minBLASSide = 32
	// cuBLAS may add a long sum without splitting it, which would lose accuracy.
	maxBLASDepth = 2 * maxSlice
)

// suitsBLAS reports whether a dense product should go to cuBLAS.
func (d *device) suitsBLAS(p product) bool {
	return min(p.rows, p.columns, p.depth) >= minBLASSide && max(p.rows, p.columns) <= math.MaxInt32 && p.depth <= maxBLASDepth &&
		p.rows*p.columns*p.depth/minBLASWork >= d.multiprocessors && d.hasBLAS() && d.trustsBLAS()
}

// gemmOf describes the dense product c = a·b, or c += a·b, to cuBLAS.
func gemmOf(p product, c, a, b backend.Buffer, add bool) driver.Gemm {
	g := driver.Gemm{
		M: p.rows, N: p.columns, K: p.depth,
		A: a.Address(), B: b.Address(), C: c.Address(), LDA: p.depth, LDB: p.columns, LDC: p.columns,
	}
	switch p.form {
	case &denseDWForm:
		g.TransA, g.LDA = true, p.rows
	case &denseDXForm:
		g.TransB, g.LDB = true, p.depth
	}
	if add {
		g.Beta = 1
	}
	return g
}

// checkBLAS compares cuBLAS with our kernels. It has to wait for its results, so it leaves the
// caller's device and its queue alone.
func (g *gpu) checkBLAS() bool {
	agrees := false
	err := g.borrow(func(d *device) (err error) {
		agrees, err = d.agreesWithBLAS()
		return err
	})
	return agrees && err == nil
}

// agreesWithBLAS compares each form of product that we use. The sizes all differ and are not
// multiples of a tile, but are multiples of four so that cuBLAS could choose a TF32 kernel. Such a
// kernel would exceed the tolerance about twentyfold.
func (d *device) agreesWithBLAS() (bool, error) {
	const rows, columns, depth, tolerance = 132, 76, 100, 1e-5
	const results = rows * columns
	values := make([]float32, 2*results+(rows+columns)*depth)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range values {
		values[i] = float32(2*random.Float64() - 1)
	}
	copy(values, values[results:2*results])
	all, err := d.Alloc(len(values))
	if err != nil {
		return false, err
	}
	defer d.Free(all)
	a, b := all.Slice(2*results, rows*depth), all.Slice(2*results+rows*depth, depth*columns)
	got := make([]float32, 2*results) // ours, then cuBLAS's
	for _, c := range []struct {
		form *form
		add  bool
	}{{&denseForm, false}, {&denseDXForm, false}, {&denseDXForm, true}, {&denseDWForm, true}} {
		p := denseProduct(c.form, rows, columns, depth)
		d.Upload(all.Buffer, rltools.NewTensor(values))
		d.multiply(p, output{y: all.Block(0, results), add: c.add}, a, b)
		d.gemm(gemmOf(p, all.Block(1, results), a, b, c.add))
		d.Download(rltools.NewTensor(got), all.Slice(0, len(got)))
		var largest, miss float64
		for i, ours := range got[:results] {
			largest, miss = max(largest, math.Abs(float64(ours))), max(miss, math.Abs(float64(ours-got[results+i])))
		}
		if math.IsNaN(miss) || miss > tolerance*largest {
			return false, nil
		}
	}
	return true, nil
}
